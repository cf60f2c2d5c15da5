"""The front ends. They only consume events."""
