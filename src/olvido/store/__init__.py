"""Storage: the rows, the protocol that every store follows, and the embedded SQLite store."""
