"""`olvido bench recall`: whether the turns that answer a question are found."""
