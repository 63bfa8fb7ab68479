"""Cells to values, and values to numbers, codes and tokens."""
