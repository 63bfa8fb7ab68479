"""Cells as the kernels take them: numbers, category keys and tokens."""
