"""A cluster's capbench jobs, through Ray's Jobs API."""

import json
import logging
import os
import re
import secrets
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import requests
import tenacity

from capbench.errors import CapbenchError, InputError
from capbench.execution.ray.own_driver import WRONG_TOKEN, token_mode
from capbench.execution.ray.silence import QUIET
from capbench.jobs import start
from capbench_tracking.credentials import learn_address, learn_header, redacted
from capbench_tracking.store.location import patience

if TYPE_CHECKING:
    from capbench.jobs.submission import Submission

_FIRST_SECONDS, _ANSWER_SECONDS, _UPLOAD_SECONDS = 5, 20, 900
_TRIES = 3  # of a request that gets no answer
_SETUP_SECONDS = 600  # Ray's own limit for --pip
_AWAY_SECONDS = 60
_RAYS_OWN_LINES = re.compile(r"\A(.*(Runtime env is setting up|Running entrypoint for job).*\n)+")


_print = partial(print, end="", flush=True)


def _headers() -> dict[str, str]:
    """Those of `RAY_JOB_HEADERS`, which only Ray's own command line would read."""
    try:
        return {k: str(v) for k, v in json.loads(os.environ.get("RAY_JOB_HEADERS") or "{}").items()}
    except (ValueError, AttributeError):
        raise InputError('RAY_JOB_HEADERS must be JSON, as in {"Cookie": "name=value"}') from None


def _as_it_is(request: Any) -> Any:
    """An `auth` for requests that keeps it from reading ~/.netrc."""
    return request


def _job_client(auth: Any) -> Any:
    """Ray's client, which has no time limit and no `auth` of its own."""
    from ray.job_submission import JobSubmissionClient

    class Client(JobSubmissionClient):
        @tenacity.retry(
            retry=tenacity.retry_if_exception_type(requests.ReadTimeout),
            stop=tenacity.stop_after_attempt(_TRIES),
            reraise=True,
        )
        def _do_request(self, method: str, *args: Any, **kwargs: Any) -> Any:
            seconds = _UPLOAD_SECONDS if method == "PUT" else _ANSWER_SECONDS
            return super()._do_request(method, *args, auth=auth, timeout=seconds, **kwargs)

    return Client


class Dashboard:
    """Every failure to talk to the cluster becomes a message of one line."""

    def __init__(self, address: str | None) -> None:
        given = address or os.environ.get("RAY_API_SERVER_ADDRESS") or os.environ.get("RAY_ADDRESS")
        if not given or not given.startswith(("http://", "https://")):
            raise InputError(
                "--address must be the URL of the cluster's dashboard, such as "
                f"http://127.0.0.1:8265{f', not {given}' if given else ''}"
            )
        url = given.rstrip("/")
        self.shown, headers = redacted(url), _headers()
        learn_address(url)
        for value in headers.values():
            learn_header(value)
        # A request has room for one Authorization, so any of the user's own displaces Ray's token.
        self._displaced_by = ""
        if any(name.lower() == "authorization" for name in headers):
            self._displaced_by = "the Authorization in RAY_JOB_HEADERS"
        if urlsplit(url).username:
            self._displaced_by = "the user and password in the address"

        # So would an entry in ~/.netrc. It is used only where it gets us in, as through a proxy.
        own = None if urlsplit(url).username else _as_it_is
        ask = partial(requests.get, f"{url}/api/version", headers=headers, timeout=_FIRST_SECONDS)
        ways = (auth for auth in dict.fromkeys([own, None]) if self._call(ask, auth=auth).ok)
        auth, is_open = next(((auth, True) for auth in ways), (own, False))
        # Ray's client would insist on a token, or send none, whatever the cluster wants.
        os.environ["RAY_AUTH_MODE"] = "disabled" if is_open else token_mode()
        # Ray's client lets these two outrank its argument.
        os.environ.update(QUIET, RAY_API_SERVER_ADDRESS=url, RAY_ADDRESS=url)
        logging.disable(logging.WARNING)  # it narrates every upload
        self._client = self._call(_job_client(auth), url, headers=headers)

    def _call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            text = " ".join(str(error).split())
            if re.search(r"(?i)authenticat|unauthorized|forbidden|status code 40[13]", text):
                if self._displaced_by:
                    raise CapbenchError(
                        f"the cluster at {self.shown} refuses {self._displaced_by}. That is sent "
                        "in place of Ray's token, so leave it out if the cluster wants its token"
                    ) from None
                proxy = "or RAY_JOB_HEADERS for a proxy in front of it"
                raise CapbenchError(f"the cluster at {self.shown} {WRONG_TOKEN}, {proxy}") from None
            if missing := re.search(r"Job (\S+) does not exist", text):
                raise InputError(
                    f"there is no job {missing[1]}. See `capbench jobs list`"
                ) from None
            if "status code 413" in text:
                raise CapbenchError(
                    f"the cluster at {self.shown}, or a proxy in front of it, refuses the job's "
                    "upload as too large"
                ) from None
            known = re.search(r"Connection refused|timed out|Name or service not known", text)
            if known or isinstance(error, OSError):
                cause = known[0] if known else text[:200]
                raise CapbenchError(f"no Ray dashboard at {self.shown}: {cause}") from None
            raise CapbenchError(f"the cluster at {self.shown}: {text[:300]}") from None

    def submit(self, submission: "Submission", pip: Sequence[str] | None) -> str:
        """Upload and start a job. Gives its id."""
        plans, job = submission.plans, f"capbench-{secrets.token_hex(4)}"
        environment: dict[str, Any] = {"pip": list(pip)} if pip else {}
        environment["config"] = {
            "setup_timeout_seconds": int(min(max(patience(), _SETUP_SECONDS), 1e9))
        }
        with tempfile.TemporaryDirectory(prefix="capbench-") as folder:
            submission.write(Path(folder))
            try:
                self._call(
                    self._client.submit_job,
                    submission_id=job,
                    entrypoint=start.COMMAND,
                    runtime_env={"working_dir": folder, **environment},
                    metadata={
                        "capbench.owner": plans[0].request.owner,
                        "capbench.scenarios": ", ".join(plan.scenario.name for plan in plans),
                    },
                )
            except CapbenchError as error:
                try:  # only the answer may have been lost
                    self.status(job)
                except CapbenchError:
                    raise error from None
        print(f"Submitted {job} to {self.shown}.", file=sys.stderr)
        return job

    def way_back(self, job: str) -> str:
        where = f"{job} --address {shlex.quote(self.shown)}"
        follow, stop = f"capbench jobs logs {where} --follow", f"capbench jobs stop {where}"
        return f"Follow it: {follow}\nStop it: {stop}"

    def rows(self) -> list[dict[str, str]]:
        """Each job's id, status, start, owner and scenarios."""
        found = self._call(self._client.list_jobs)
        ours = [j for j in found if j.submission_id and "capbench.owner" in (j.metadata or {})]
        return [
            {
                "job": job.submission_id,
                "status": job.status.value,
                "started": f"{datetime.fromtimestamp(job.start_time / 1000):%m-%d %H:%M}",
                "owner": job.metadata["capbench.owner"],
                "scenarios": job.metadata["capbench.scenarios"],
            }
            for job in sorted(ours, key=lambda job: job.start_time)
        ]

    def status(self, job: str) -> str:
        """PENDING, RUNNING, SUCCEEDED, FAILED or STOPPED."""
        return str(self._call(self._client.get_job_status, job).value)

    def log(self, job: str) -> str:
        """What the job has printed so far."""
        return _RAYS_OWN_LINES.sub("", self._call(self._client.get_job_logs, job))

    def stop(self, job: str) -> str:
        """Stop a job, and give its status once it has ended."""
        self._call(self._client.stop_job, job)
        deadline = time.monotonic() + _AWAY_SECONDS
        while self.status(job) in ("PENDING", "RUNNING") and time.monotonic() < deadline:
            time.sleep(0.3)
        return self.status(job)

    def follow(self, job: str, write: Callable[[str], None] = _print) -> int:
        """Pass the log on until the job ends, and give its exit status."""
        print("Ctrl-C detaches.", file=sys.stderr)
        try:
            return self._follow(job, write)
        except KeyboardInterrupt:
            print(f"\nDetached; the job goes on.\n{self.way_back(job)}", file=sys.stderr)
            raise

    def _follow(self, job: str, write: Callable[[str], None]) -> int:
        shown, began = 0, time.monotonic()
        patiently = tenacity.Retrying(
            retry=tenacity.retry_if_not_exception_type((InputError, KeyboardInterrupt)),
            stop=tenacity.stop_after_delay(_AWAY_SECONDS),
            wait=tenacity.wait_fixed(1),
            reraise=True,
        )
        while True:
            info = patiently(self._call, self._client.get_job_info, job)
            log = patiently(self.log, job)
            end = len(log) if info.status.is_terminal() else log.rfind("\n") + 1
            write(log[shown:end])
            shown = max(shown, end)
            if info.status.is_terminal():
                return _exit_status(job, info)
            time.sleep(min(0.3 + (time.monotonic() - began) / 60, 5))


def _exit_status(job: str, info: Any) -> int:
    if info.status.value == "SUCCEEDED":
        return 0
    if info.driver_exit_code in (1, 2) and info.status.value == "FAILED":
        return int(info.driver_exit_code)  # its log says why
    message = info.message or ""
    # Of a failed `--pip`, Ray reports its own traceback too.
    cause = " ".join(re.findall(r"(?m)^\s*ERROR: (.*)", message)) or message[-1500:]
    raise CapbenchError(f"the job {job} is {info.status.value}: {cause}")
