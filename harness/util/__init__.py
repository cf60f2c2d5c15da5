"""Plumbing: text, files, threads and processes."""
