"""A node's state folder, and the versioned files in it."""
