"""Cells as the kernels take them: numbers, dates, category keys and tokens."""
