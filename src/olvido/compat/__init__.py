"""Other libraries' interfaces, over Olvido."""
