"""What a data-protection officer asks of a node: its report, a run's cost, and erasure."""
