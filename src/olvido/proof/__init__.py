"""Proof of erasure: the hash-chained audit log and the receipts signed into it."""
