"""Users' names and addresses, made safe to show."""

import re

_SECRET = re.compile(r"((?:pass|pwd|token|secret|key|auth|sig)\w*=)[^&;]*", re.IGNORECASE)
_ADDRESS = re.compile(r"\w+://\S+")


def without_secrets(address: str) -> str:
    """A URL with no user, password or key in it."""
    scheme, _, rest = address.partition("://")
    start = rest.rfind("@") + 1  # The last, as people put that and / in passwords.
    for key in _SECRET.finditer(rest):
        if key.start() < start <= key.end():  # Either may hold the @, so neither is shown.
            start = key.end()
    return f"{scheme}://" + _SECRET.sub(r"\1***", rest[start:])


def printable(text: str) -> str:
    """Text with no secrets in its URLs, and with escapes for control codes and undecodable bytes."""
    text = _ADDRESS.sub(lambda match: without_secrets(match[0]), text)
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
