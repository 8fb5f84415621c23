"""Evaluation of recognition methods on labeled datasets, and collection of such datasets."""
