"""Finding memories: embedders, the per-user index in RAM, ranking, and the records handed back."""
