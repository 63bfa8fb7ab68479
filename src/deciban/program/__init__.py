"""A compiled model: classes, an intercept and blocks. Nothing here knows of counts."""
