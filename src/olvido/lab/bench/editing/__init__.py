"""`olvido bench editing`: ForgetBench, or how edits to weights decay under further edits."""
