"""The library's failures. Each is also the built-in exception that comes nearest."""


class Error(Exception):
    """Any failure that the library reports."""


class InvalidError(Error, ValueError):
    """An argument, a graph or a file breaks a rule."""


class UnsupportedError(Error, NotImplementedError):
    """It is valid, but nothing here implements it."""


class NotFoundError(Error, KeyError):
    """Nothing has that name, or a node has been removed from its graph."""

    def __str__(self) -> str:
        return Exception.__str__(self)  # without KeyError's quotes


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed, or a budget is too small."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class DeviceError(Error, RuntimeError):
    """A device or its driver failed."""


class ConversionWarning(UserWarning):
    """An input was converted to the type, the axes or the size that the model takes, or a file got a notice."""
