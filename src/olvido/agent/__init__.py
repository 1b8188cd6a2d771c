"""The closed loop: recall, generate, remember, teach."""
