"""Super-resolution by 4 with a reference. Images are (H, W, 3) sRGB; floats lie in [0, 1]."""
