"""Reading a data folder into one set of tables."""
