"""What the daemon and the host process share: starting on first use, and serving a socket."""
