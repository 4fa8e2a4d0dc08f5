"""Connecting to a cluster's dashboard, and explaining in one line why a request to it failed."""

import json
import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import requests
import tenacity

from capbench.errors import CapbenchError, InputError
from capbench.execution.ray.access import WRONG_TOKEN, token_mode
from capbench.execution.ray.silence import QUIET
from capbench_tracking.credentials import learn_address, learn_header, redacted

if TYPE_CHECKING:
    from ray.job_submission import JobSubmissionClient

_PROBE_SECONDS = 5
_ANSWER_SECONDS = 20
_UPLOAD_SECONDS = 900
_TRIES = 3  # A request that gets no answer is sent this often.

_REFUSAL = re.compile(r"(?i)authenticat|unauthorized|forbidden|status code 40[13]")
_NO_SUCH_JOB = re.compile(r"Job (\S+) does not exist")
_NO_SERVER = re.compile(r"Connection refused|timed out|Name or service not known")

_Auth = Callable[[requests.PreparedRequest], requests.PreparedRequest] | None
"""An `auth` of requests. With None, that takes a user from the address or from ~/.netrc."""


class Connection:
    """Ray's client for one dashboard, set up for whatever that wants as proof of who we are.

    Attributes:
        shown_url: the dashboard's address, without any password.
        client: Ray's client. Call it inside `failures_explained`.
    """

    def __init__(self, address: str | None) -> None:
        self._url = _dashboard_url(address)
        self._headers = _users_headers()
        self.shown_url = redacted(self._url)
        # From now on, `redacted` hides the secrets in these wherever they turn up.
        learn_address(self._url)
        for value in self._headers.values():
            learn_header(value)

        auth = self._choose_auth()
        # Ray's client lets these two addresses outrank its argument.
        os.environ.update(QUIET, RAY_API_SERVER_ADDRESS=self._url, RAY_ADDRESS=self._url)
        logging.disable(logging.WARNING)  # Ray's client narrates every upload.
        client_class = _client_class(auth)
        with self.failures_explained():
            self.client = client_class(self._url, headers=self._headers)

    def _choose_auth(self) -> _Auth:
        """Return the `auth` for our requests, and tell Ray's client whether to send a token.

        By itself that client would insist on a token, or send none, whatever the cluster wants. An
        entry in ~/.netrc would displace the token, so it is used only if it gets us in, as it may
        through a proxy.
        """
        has_user = bool(urlsplit(self._url).username)
        candidates: list[_Auth] = [None] if has_user else [_without_netrc, None]
        for auth in candidates:
            if self._is_let_in_without_token(auth):
                os.environ["RAY_AUTH_MODE"] = "disabled"
                return auth
        os.environ["RAY_AUTH_MODE"] = token_mode()
        return candidates[0]

    def _is_let_in_without_token(self, auth: _Auth) -> bool:
        url = f"{self._url}/api/version"
        with self.failures_explained():
            return requests.get(url, headers=self._headers, auth=auth, timeout=_PROBE_SECONDS).ok

    @contextmanager
    def failures_explained(self) -> Iterator[None]:
        """Turn every failure to talk to the cluster into an error of one line."""
        try:
            yield
        except Exception as error:
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> CapbenchError:
        text = " ".join(str(error).split())
        cluster = f"the cluster at {self.shown_url}"
        if _REFUSAL.search(text):
            return CapbenchError(f"{cluster} {self._refusal()}")
        if missing_job := _NO_SUCH_JOB.search(text):
            return InputError(f"there is no job {missing_job[1]}. See `capbench jobs list`")
        if "status code 413" in text:
            return CapbenchError(
                f"{cluster}, or a proxy in front of it, refuses the job's upload as too large"
            )
        if known_cause := _NO_SERVER.search(text):
            return CapbenchError(f"no Ray dashboard at {self.shown_url}: {known_cause[0]}")
        if isinstance(error, OSError):
            return CapbenchError(f"no Ray dashboard at {self.shown_url}: {text[:200]}")
        return CapbenchError(f"{cluster}: {text[:300]}")

    def _refusal(self) -> str:
        """Say what the cluster has refused.

        A request has room for one Authorization, so any of the user's own displaces Ray's token.
        """
        if urlsplit(self._url).username:
            credentials = "the user and password in the address"
        elif any(name.lower() == "authorization" for name in self._headers):
            credentials = "the Authorization in RAY_JOB_HEADERS"
        else:
            return f"{WRONG_TOKEN}, or RAY_JOB_HEADERS for a proxy in front of it"
        return (
            f"refuses {credentials}. That is sent in place of Ray's token, so leave it out if the "
            "cluster wants its token"
        )


def _dashboard_url(address: str | None) -> str:
    """Return the address that the user gave, or else that in Ray's variables."""
    url = address or os.environ.get("RAY_API_SERVER_ADDRESS") or os.environ.get("RAY_ADDRESS")
    rule = "--address must be the URL of the cluster's dashboard, such as http://127.0.0.1:8265"
    if not url:
        raise InputError(rule)
    if not url.startswith(("http://", "https://")):
        raise InputError(f"{rule}, not {url}")
    return url.rstrip("/")


def _users_headers() -> dict[str, str]:
    """Return the headers in `RAY_JOB_HEADERS`, which only Ray's own command line would read."""
    try:
        headers = json.loads(os.environ.get("RAY_JOB_HEADERS") or "{}")
        return {name: str(value) for name, value in headers.items()}
    except (ValueError, AttributeError):
        raise InputError('RAY_JOB_HEADERS must be JSON, as in {"Cookie": "name=value"}') from None


def _without_netrc(request: requests.PreparedRequest) -> requests.PreparedRequest:
    """Leave a request as it is. Having any `auth` keeps requests from reading ~/.netrc."""
    return request


def _client_class(auth: _Auth) -> "type[JobSubmissionClient]":
    """Return Ray's client with time limits and an `auth`, since it has neither of its own."""
    from ray.job_submission import JobSubmissionClient  # Ray reads its variables on import.

    class Client(JobSubmissionClient):
        @tenacity.retry(
            retry=tenacity.retry_if_exception_type(requests.ReadTimeout),
            stop=tenacity.stop_after_attempt(_TRIES),
            reraise=True,
        )
        def _do_request(self, method: str, *args: Any, **kwargs: Any) -> requests.Response:
            is_upload = method == "PUT"
            seconds = _UPLOAD_SECONDS if is_upload else _ANSWER_SECONDS
            return super()._do_request(method, *args, auth=auth, timeout=seconds, **kwargs)

    return Client
