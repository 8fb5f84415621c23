"""Persistent storage: encrypted names, ROIs and templates, and the audit log."""
