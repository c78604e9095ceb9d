"""Import, its progress, and agent hooks."""
