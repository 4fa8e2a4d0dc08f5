"""Keeping credentials out of what we print and record.

An address loses its credentials by their place in it. Any other text is searched only for real
tokens. Blanking out a weak password such as `capbench` would garble the text and give it away.
"""

import os
import re
from urllib.parse import unquote

_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(?i)([?&;][\w-]*(?:password|pwd|token|secret|key|signature)=)([^&;\s'\"]+)")
_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|API_?KEY|ACCESS_KEY)$|^PGPASSWORD$")
# The keys of OpenAI and Anthropic, Hugging Face, GitHub and AWS, and private keys.
_KNOWN_FORMS = re.compile(
    r"\b(?:sk-[\w-]{32,}|hf_[A-Za-z0-9]{34}|gh[pos]_[A-Za-z0-9]{36}|AKIA[A-Z0-9]{16})\b"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----"
)
_learned: set[str] = set()


def _is_real(secret: str) -> bool:
    """Whether it could not stand in a text by chance, as a word, a number or a template could."""
    if re.search(r"[\s<>{}]|^[/$]|%[s(]", secret):
        return False
    is_mixed = re.search("[0-9]", secret) and re.search("[A-Za-z]", secret)
    return len(secret) >= (10 if is_mixed else 20)


def _passwords(text: str) -> set[str]:
    given = [found[:-1].partition(":")[2] for found in _USER_INFO.findall(text)]
    return {*given, *map(unquote, given)}


def learn_address(uri: str) -> None:
    """Remember an address's password, to hide it where a message quotes it alone."""
    _learned.update(_passwords(uri))


def learn_header(value: str) -> None:
    """The same for a header, such as `Bearer TOKEN` or `name=TOKEN`."""
    _learned.update(re.split(r"[\s;=]", value))


def _tokens() -> list[str]:
    """The real ones that this process knows, longest first."""
    given = {value for name, value in os.environ.items() if _SECRET_NAME.search(name.upper())}
    return sorted(filter(_is_real, _learned | given), key=len, reverse=True)


def line_with_token(text: str) -> int | None:
    """The number of the first line that holds a real token, if any does."""
    written = [*_passwords(text), *(value for _, value in _QUERY.findall(text) if len(value) > 15)]
    found = [*_tokens(), *filter(_is_real, written), *_KNOWN_FORMS.findall(text)]
    places = [text.index(token) for token in found if token in text]
    return text.count("\n", 0, min(places)) + 1 if places else None


def redacted(message: str) -> str:
    """A message without the credentials of any address in it, and without real tokens.

    It is never for code or data, which must stay as they are.
    """
    for token in _tokens():
        message = message.replace(token, "***")
    return _QUERY.sub(r"\1***", _USER_INFO.sub("***@", message))
