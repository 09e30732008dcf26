"""From an institution's tables to the examples that a model learns from and scores."""
