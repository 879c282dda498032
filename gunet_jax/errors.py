"""The one exception that commands report as a line instead of a traceback."""


class InputError(ValueError):
    """A file, folder or setting that the user supplied cannot be used."""
