"""Splits and metrics, as data."""
