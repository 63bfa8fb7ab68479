"""Frames and Python objects."""
