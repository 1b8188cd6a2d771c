"""`olvido bench speed`: Olvido beside stores that do not erase."""
