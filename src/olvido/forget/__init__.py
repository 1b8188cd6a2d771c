"""Forgetting: select, walk the lineage, erase in each place, check, and sign."""
