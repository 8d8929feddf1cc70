"""Exceptions, one for each status of the C ABI."""


class FTorchError(RuntimeError):
    """A call failed, and changed nothing. Raised as it is for failures inside libtorch."""


class ArgumentError(FTorchError, ValueError):
    """An argument has the wrong shape, kind or value."""


class HandleError(FTorchError):
    """An object was never constructed, or was deleted."""


class FileError(FTorchError, OSError):
    """A file cannot be read or written, or holds something else."""


class OutOfMemoryError(FTorchError, MemoryError):
    """An allocation failed."""
