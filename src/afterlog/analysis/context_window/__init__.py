"""What filled a run's context window, and what each part of it cost."""
