"""Recording the model calls of any program through a proxy, and playing them again."""
