"""One trainer for every task; see `task.Task` for what a task gives it."""
