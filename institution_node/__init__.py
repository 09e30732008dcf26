"""An institution's node: from logs to examples, training and predictions."""
