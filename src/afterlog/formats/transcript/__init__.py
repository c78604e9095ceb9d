"""Building blocks for the readers of coding agents' transcripts."""
