"""Words: how text is cut into terms, how rare they are, and where a phrase occurs."""
