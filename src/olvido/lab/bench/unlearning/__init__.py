"""`olvido bench unlearning`: exact erasure beside approximate methods, and what attacks recover from each."""
