"""All HTML, made from plain data."""
