"""Entry point of ``python -m ridgelight``."""

from ridgelight.cli.main import main

main()
