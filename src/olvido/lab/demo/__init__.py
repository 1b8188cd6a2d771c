"""`olvido demo`: backflow and its cure, on a real model and an invented clinic."""
