"""The use cases behind `Store`, each written once."""
