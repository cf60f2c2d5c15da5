"""The editor front end: the Agent Client Protocol, version 1."""
