"""Photos by subject, their degradation, and references made from a single photo."""
