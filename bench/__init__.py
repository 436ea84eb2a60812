"""Workloads, A/B runs, replay and reports."""
