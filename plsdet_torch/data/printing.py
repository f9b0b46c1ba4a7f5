"""Users' names and addresses, made safe to show."""

import re

_SECRET = re.compile(r"((?:pass|pwd|token|secret|key|auth|sig)\w*=)[^&;\s]*", re.IGNORECASE)
_ADDRESS = re.compile(r"\w+://\S+")


def without_secrets(address: str) -> str:
    """A URL with no user, password or key in it."""
    scheme, _, rest = address.partition("://")
    # Up to the last @, as people put that and / in passwords.
    return f"{scheme}://" + _SECRET.sub(r"\1***", rest.rpartition("@")[2])


def printable(text: str) -> str:
    """Text with no secrets in its URLs, and with escapes for control codes and undecodable bytes."""
    text = _ADDRESS.sub(lambda match: without_secrets(match[0]), text)
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
