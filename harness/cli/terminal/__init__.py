"""Keys in, and the live area below the scrollback."""
