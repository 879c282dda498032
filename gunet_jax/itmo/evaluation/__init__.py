"""How expanders are scored: the inputs, the protocols and the report."""
