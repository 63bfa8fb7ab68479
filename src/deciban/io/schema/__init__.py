"""Columns' types: inferring, converting and aligning them."""
