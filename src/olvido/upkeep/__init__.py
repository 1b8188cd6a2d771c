"""Keeping memory current: writing, facts, supersession and consolidation."""
