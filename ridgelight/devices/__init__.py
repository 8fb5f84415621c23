"""Opening, locking and flashing of rigs."""
