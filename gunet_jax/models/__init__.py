"""Linen networks. Features are (..., H, W, C)."""
