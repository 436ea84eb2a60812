"""What every layer needs, and none owns: errors, limits, the home, services, and codecs."""
