"""What a model has learned, how new rows differ from it, and its textbook steps."""
