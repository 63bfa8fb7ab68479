"""Results as files, and a verdict as a mail header. Nothing here knows of models.

Each format's library loads on use, so that `deciban.io.writers.verdict` needs no Arrow.
"""

from deciban.io.writers.writing import check_output, write_batches

__all__ = ["check_output", "write_batches"]
