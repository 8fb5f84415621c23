"""Re-exports from the stage packages, because lazy-loader follows only relative imports."""
