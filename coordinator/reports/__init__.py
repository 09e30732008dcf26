"""What the other commands say of the runs, without disturbing a coordinator at work."""
