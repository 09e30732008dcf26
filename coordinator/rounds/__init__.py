"""A run's rounds: who is connected, waiting for them, and each attempt at their sum."""
