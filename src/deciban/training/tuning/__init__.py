"""Choosing smoothing, joint terms and weights, by scoring each row without itself."""
