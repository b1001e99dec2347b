"""Errors that are the user's to fix."""


class UserError(Exception):
    """Bad input or a bad setting. The message names the cause and is shown without a traceback."""


class Busy(UserError):
    """Another run holds the output folder."""


class Outage(UserError):
    """A disk, store or cluster failed. The same command may work later."""


def is_explained(error: BaseException) -> bool:
    """The storage libraries' errors name their cause too. Any other is a bug, and keeps its traceback."""
    return isinstance(error, UserError | OSError) or type(error).__module__.startswith("botocore")


def describe(error: BaseException) -> str:
    """One line that names the cause."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}"
