"""A folder that keeps its examples, and the model that follows them."""
