"""Redraws references from the small image's point of view, with OpenCV on the host."""
