"""The default comparator: SND codes, aligned block by block."""
