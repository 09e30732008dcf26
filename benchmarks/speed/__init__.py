"""Our speed beside that of Flower, Opacus and pandas. See docs/speed.md."""
