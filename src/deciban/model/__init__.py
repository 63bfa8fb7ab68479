"""The plan, the counts, the model file, and the `Model` that users hold."""
