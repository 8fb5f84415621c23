"""Discovery and loading of samples on disk."""
