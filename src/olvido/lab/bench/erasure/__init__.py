"""`olvido bench erasure`: what forgetting by description finds, and what it damages, in whole conversations."""
