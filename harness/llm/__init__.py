"""Talking to a model: requests, streams and the ways in which servers differ."""
