"""What a privacy officer works with: requests, the access export and retention rules."""
