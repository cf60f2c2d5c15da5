"""The bash tool, and the jobs that it starts."""
