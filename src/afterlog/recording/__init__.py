"""Live recording: spans, their context, and the command wrapper."""
