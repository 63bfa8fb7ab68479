"""Rows as files. Nothing here knows of models, and a format's library loads on use."""

from deciban.io.writers.writing import check_output, write_batches

__all__ = ["check_output", "write_batches"]
