"""Training the judge by which the guard tells a restatement from a harmless sentence."""
