"""A node's part in a federated run."""
