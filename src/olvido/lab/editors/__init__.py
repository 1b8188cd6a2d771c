"""Published editors, as baselines for Olvido's own."""
