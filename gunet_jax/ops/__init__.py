"""Pure array functions. Images are (..., H, W, C) unless a module says otherwise."""
