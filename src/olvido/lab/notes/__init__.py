"""Bounded notes (Supersede, arXiv 2606.27472): the environment, its data, and training a policy for it."""
