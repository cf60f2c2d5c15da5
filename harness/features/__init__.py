"""What is built on an agent: plans, replay, the demo and set-up."""
