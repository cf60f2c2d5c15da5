"""Model Context Protocol servers as tools and prompts."""
