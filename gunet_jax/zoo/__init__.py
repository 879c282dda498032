"""The shipped weights, and the one place that lists the tasks."""
