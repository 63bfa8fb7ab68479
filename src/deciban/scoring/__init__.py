"""A compiled model, its decisions and its explanations. Nothing here knows of counts."""
