"""What the viewer's pages about many runs ask for: Runs, Search and Trends."""
