"""Timing and memory, beside the fastest peers. PyTorch and the others are optional."""
