"""Judging what a call would do: allow, ask or deny."""
