"""How fast, and in how much memory, exports are read."""
