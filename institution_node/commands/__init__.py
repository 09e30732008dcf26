"""The subcommands of `institution_node`, by who uses them. Importing these loads nothing heavy."""
