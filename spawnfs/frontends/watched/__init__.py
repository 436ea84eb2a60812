"""What Ninja and Make share, as tools that run their own build while spawnfs listens."""
