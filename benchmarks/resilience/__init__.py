"""Runs under kills, freezes, bad links and crowds. docs/resilience.md has the figures."""
