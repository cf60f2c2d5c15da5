"""A session on disk: its journal, the views of it, and the snapshots behind undo."""
