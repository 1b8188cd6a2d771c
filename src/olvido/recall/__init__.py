"""Finding memories: embedders, ranking, context, and the records handed back."""
