"""The `lmedr` command, terminal chat, the API server and its web page."""
