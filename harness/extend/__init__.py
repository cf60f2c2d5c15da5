"""What users bring along: MCP servers, hooks, command files and guides."""
