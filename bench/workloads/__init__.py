"""The spawns that the lab times. `registry` lists them."""
