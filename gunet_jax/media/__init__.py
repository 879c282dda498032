"""Files to arrays and back: the only package that knows a format. It does not import JAX."""
