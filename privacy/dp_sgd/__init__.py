"""DP-SGD for each learner: its settings, each example's clipping, and the noise."""
