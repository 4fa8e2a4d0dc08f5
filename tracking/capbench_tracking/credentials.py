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
# Spaces, placeholders and paths, which show that a value is no token.
_NOT_A_TOKEN = re.compile(r"[\s<>{}]|^[/$]|%[s(]")
_SHORTEST_TOKEN = 20
_SHORTEST_MIXED_TOKEN = 10  # one that has both letters and digits
_SHORTEST_QUERY_TOKEN = 16

_learned_secrets: set[str] = set()


def _is_real_token(secret: str) -> bool:
    """Return whether a secret could not stand in a text by chance, as a word or a number could."""
    if _NOT_A_TOKEN.search(secret):
        return False
    if re.search("[0-9]", secret) and re.search("[A-Za-z]", secret):
        return len(secret) >= _SHORTEST_MIXED_TOKEN
    return len(secret) >= _SHORTEST_TOKEN


def _passwords_in_addresses(text: str) -> set[str]:
    """Return the password of each address in a text, both as it is written and decoded."""
    passwords = set()
    for user_info in _USER_INFO.findall(text):
        _, _, password = user_info.removesuffix("@").partition(":")
        passwords.add(password)
        passwords.add(unquote(password))
    return passwords


def learn_address(uri: str) -> None:
    """Remember an address's password, to hide it where a message quotes it alone."""
    _learned_secrets.update(_passwords_in_addresses(uri))


def learn_header(value: str) -> None:
    """Remember the words of a header, such as `Bearer TOKEN` or `name=TOKEN`, to hide its token."""
    _learned_secrets.update(re.split(r"[\s;=]", value))


def _known_tokens() -> list[str]:
    """Return the real tokens that this process has learned or inherited, longest first."""
    inherited = {value for name, value in os.environ.items() if _SECRET_NAME.search(name.upper())}
    tokens = filter(_is_real_token, _learned_secrets | inherited)
    return sorted(tokens, key=len, reverse=True)


def _tokens_written_in(text: str) -> list[str]:
    """Return the real tokens that a text gives away by their form, or their place in an address."""
    secrets = list(_passwords_in_addresses(text))
    for _, value in _QUERY.findall(text):
        if len(value) >= _SHORTEST_QUERY_TOKEN:
            secrets.append(value)
    return [*filter(_is_real_token, secrets), *_KNOWN_FORMS.findall(text)]


def line_with_token(text: str) -> int | None:
    """Return the number of the first line that holds a real token, if any does."""
    tokens = _known_tokens() + _tokens_written_in(text)
    positions = [text.index(token) for token in tokens if token in text]
    if not positions:
        return None
    return text.count("\n", 0, min(positions)) + 1


def redacted(message: str) -> str:
    """Return a message without the credentials of any address in it, and without real tokens.

    It is never for code or data, which must stay as they are.
    """
    for token in _known_tokens():
        message = message.replace(token, "***")
    message = _USER_INFO.sub("***@", message)
    return _QUERY.sub(r"\1***", message)
