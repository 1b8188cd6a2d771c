"""Readers: every judgement about what a text means."""
