"""The command wrapper: run any program as it would run alone, and record it."""
