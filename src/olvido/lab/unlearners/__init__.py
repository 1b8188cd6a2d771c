"""Unlearning from a model that was trained elsewhere, by SBU or by a published baseline."""
