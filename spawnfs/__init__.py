"""spawnfs"""
