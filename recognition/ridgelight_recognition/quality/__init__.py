"""Quality checks on captures and ROIs."""
