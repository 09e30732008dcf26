"""The dropout models. Each names its local and its shared parameters."""
