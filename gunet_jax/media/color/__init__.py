"""What the values in a file mean as colours."""
