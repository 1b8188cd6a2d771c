"""Keeping memory current: clauses, facts, supersession and consolidation."""
