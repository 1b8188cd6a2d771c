"""The graph of what was made from what, and each user's searchable view of it."""
