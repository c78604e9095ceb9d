"""Tests, linters, type checkers and builds: which steps ran one, and how it ended."""
