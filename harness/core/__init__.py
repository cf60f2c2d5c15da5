"""The types that all layers share. Nothing here does I/O."""
