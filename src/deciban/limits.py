"""Sizes past which input is refused. docs/limits.md lists them."""

COLUMNS = 100_000
CLASSES = 20_000
