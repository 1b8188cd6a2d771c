"""Writing single facts into a model's parameters."""
