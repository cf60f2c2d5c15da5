"""Confining commands with the kernel, and owning their processes."""
