"""The long-lived process, its wire protocol and client, and the sandboxfs dialect."""
