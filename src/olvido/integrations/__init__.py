"""Olvido inside other frameworks."""
