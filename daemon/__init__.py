"""The long-lived process, its wire protocol and its client."""
