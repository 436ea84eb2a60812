"""What users state and get back: spawns, spawn files, options and results. Nothing here runs."""
