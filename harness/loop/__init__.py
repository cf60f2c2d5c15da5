"""The agent: its ReAct loop, and the road that every tool call takes."""
