"""The error that bad input raises."""


class InputError(ValueError):
    """A file, folder or setting cannot be used. The message is one line, and names it."""


def reason(error: BaseException) -> str:
    """A library's explanation of a failure, on one line and without its own copy of the path."""
    return " ".join(str(getattr(error, "strerror", None) or error).split())


def require(condition: bool, message: str) -> None:
    """Refuse settings or tensors that do not meet a condition."""
    if not condition:
        raise ValueError(message)
