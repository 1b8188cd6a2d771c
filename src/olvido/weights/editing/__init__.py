"""Writing single answers into a model's parameters."""
