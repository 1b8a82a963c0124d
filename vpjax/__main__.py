"""Runs the `vpjax` command, as `python -m vpjax`."""

from vpjax.cli import main

main()
