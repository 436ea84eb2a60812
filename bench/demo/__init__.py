"""`make demo`: a fault in a real build, timings, and an escape that only a forest allows."""
