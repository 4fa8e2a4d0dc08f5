"""Keeping credentials out of logs, tags and artifacts."""

import os
import re
from urllib.parse import unquote

_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(?i)([?&;][\w-]*(?:password|pwd|token|secret|key|signature)=)[^&;\s'\"]+")
_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|API_?KEY|ACCESS_KEY)$|^PGPASSWORD$")
_SHORTEST = 6  # a shorter value would blank out ordinary words and numbers

_learned: set[str] = set()


def learn(uri: str) -> None:
    """Remember a URI's password, to hide it where a message quotes it alone."""
    if match := _USER_INFO.search(uri):
        password = match[0][:-1].partition(":")[2]
        _learned.update({password, unquote(password)})


def redacted(text: str) -> str:
    """`text` without the credentials of any URI in it, or those in the environment."""
    secrets = _learned | {v for name, v in os.environ.items() if _SECRET_NAME.search(name.upper())}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, "***")
    return _QUERY.sub(r"\1***", _USER_INFO.sub("***@", text))
