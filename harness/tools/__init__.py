"""What the model can do. Each tool describes its effect, and leaves judging it to the policy."""
