"""What the three commands share at their edge: failures, terminal output and files."""
