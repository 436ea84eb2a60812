"""What every layer needs, and none owns: errors, limits, paths, the home, waiting and codecs.

Nothing here knows of views or spawns.
"""
