"""EXIF and XMP, which travel from a photo to its results."""
