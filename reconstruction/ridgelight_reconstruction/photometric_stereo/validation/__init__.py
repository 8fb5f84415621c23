"""The check of a reconstruction against its own frames and lights."""
