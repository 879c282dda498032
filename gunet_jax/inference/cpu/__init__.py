"""Faster ways to run the plain networks on a CPU. Tests hold each to the plain result."""
