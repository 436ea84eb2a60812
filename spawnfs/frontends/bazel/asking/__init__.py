"""What Bazel itself says of a build. Start at `survey`."""
