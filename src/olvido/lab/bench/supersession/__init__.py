"""`olvido bench supersession`, and the test of a trained notes policy."""
