"""Other people's formats and protocols, turned into spawns or views."""
