"""A verdict as its readers want it: on a terminal, and in files. None knows a build tool."""
