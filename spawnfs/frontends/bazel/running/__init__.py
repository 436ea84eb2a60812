"""Running Bazel's actions as its own sandbox would. Start at `stand_in`."""
