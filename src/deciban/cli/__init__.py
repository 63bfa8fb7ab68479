"""The command line: arguments and printing only."""

from deciban.cli.process import main

__all__ = ["main"]
