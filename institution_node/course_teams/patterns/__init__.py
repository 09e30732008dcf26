"""The learning patterns that a model has found in each course."""
