"""The grep and glob tools."""
