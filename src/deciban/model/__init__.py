"""The plan, the counts, scoring and the model file."""
