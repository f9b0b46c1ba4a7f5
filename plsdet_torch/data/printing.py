"""Users' names and addresses, made safe to show."""

import re

_SECRET = re.compile(r"((?:pass|pw|token|secret|key|auth|sig|cred)\w*=)[^&;]*", re.IGNORECASE)
_SCHEME = re.compile(r"(?<=\w\w)://?")  # A URL that was taken for a path has lost a slash.
_ADDRESS = re.compile(rf"\w\w{_SCHEME.pattern}\S+")


def without_secrets(text: str) -> str:
    """Text that may end in a URL, with no user, password or key in that."""
    if not (scheme := _SCHEME.search(text)):
        return text
    rest = text[scheme.end() :]
    start = rest.rfind("@") + 1  # The last, as people put that and / in passwords.
    for key in _SECRET.finditer(rest):
        if key.start() < start <= key.end():  # Either may hold the @, so neither is shown.
            start = key.end()
    return text[: scheme.end()] + _SECRET.sub(r"\1***", rest[start:])


def printable(text: str) -> str:
    """Text with no secrets in its URLs, and with escapes for control codes and undecodable bytes."""
    text = _ADDRESS.sub(lambda match: without_secrets(match[0]), text)
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
