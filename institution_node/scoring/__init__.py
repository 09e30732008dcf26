"""The local model: building it after a run, scoring with it, and measuring it."""
