"""What the user sets: options, endpoints, projects and plans."""
