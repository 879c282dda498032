"""The `gunet` command: flags here, and one module with a `run` for each subcommand."""
