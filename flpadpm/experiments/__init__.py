"""The three papers' experiments."""
