"""The models that the papers compare theirs with. They exist only in experiments."""
