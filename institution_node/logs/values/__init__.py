"""From raw cells to ids, numbers, times and types of action."""
