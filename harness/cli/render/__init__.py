"""From events to styled lines."""
