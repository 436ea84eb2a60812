"""Strategies: each decides where and how a spawn's process runs."""
