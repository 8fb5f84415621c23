"""One module per command, each with a ``register_commands`` function."""
