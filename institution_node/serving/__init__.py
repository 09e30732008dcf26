"""A node at work between its data and the coordinator, and what would stop it."""
