"""One module for each file format. Each loads its codec, so they are imported when needed."""
