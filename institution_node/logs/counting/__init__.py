"""From each file's events to one table of daily counts."""
