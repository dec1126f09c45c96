"""Keeping keys out of what a server says, however it has quoted, escaped or cut them."""

import html
import json
from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from urllib.parse import quote

from pydantic import ValidationError

_FRAGMENT = 6
_MOST_SAID = 400


def without_secrets(text: str, secrets: Iterable[str | None]) -> str:
    """The start of `text` on one line, with any few characters in a row of a secret blanked."""
    text = " ".join(text[: 10 * _MOST_SAID].split())
    hidden = [False] * len(text)
    for secret in (form for given in secrets if given for form in _forms(" ".join(given.split()))):
        size = min(_FRAGMENT, len(secret))
        for at in range(len(text) - size + 1):
            if text[at : at + size] in secret:
                hidden[at : at + size] = [True] * size
    shown = (
        character if not hidden[at] else "" if at and hidden[at - 1] else "***"
        for at, character in enumerate(text)
    )
    return "".join(shown)[:_MOST_SAID]


def _forms(secret: str) -> set[str]:
    encoded = (b64encode(before + secret.encode()).decode() for before in (b"", b" ", b"  "))
    escaped = (escape(secret) for escape in (html.escape, json.dumps, partial(quote, safe="")))
    return {secret, *escaped, *encoded} if len(secret) >= _FRAGMENT else {secret} - {""}


def error_text(content: bytes) -> str:
    """An error's body with its JSON escapes undone, so that a key in it can be recognised."""
    with suppress(ValueError, RecursionError):
        reply = json.loads(content)
        with suppress(KeyError, TypeError):
            reply = reply["status"]["error"]
        return " ".join(_texts(reply))
    return content.decode(errors="replace")


def _texts(value: object) -> Iterable[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)
    else:
        yield str(value)


def invalid_reply(error: ValidationError) -> str:
    """pydantic's own message quotes the reply."""
    first = error.errors(include_input=False)[0]
    return f"the reply is not Qdrant's ({'.'.join(map(str, first['loc']))}: {first['msg']})"
