"""The slash commands, one a file. `slash.py` finds them."""
