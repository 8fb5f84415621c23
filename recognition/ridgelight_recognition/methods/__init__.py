"""The recognition methods that an evaluation compares, behind one interface."""
