"""Runs the real loop and policy over a journal's recorded replies, answers and tool results."""
