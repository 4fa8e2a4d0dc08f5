"""Keeping MLflow from calling hosts of its own, and from talking."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

# Without these MLflow calls hosts of its own.
OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
_ENVIRONMENT = OFFLINE | {
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # we retry, and say so
}
_LOGGERS = ("mlflow", "alembic", "sqlalchemy.engine", "huey", "urllib3")


class _LoggerState(NamedTuple):
    """What we change of a logger, and MLflow does when it is imported."""

    level: int
    handlers: list[logging.Handler]
    propagate: bool

    @classmethod
    def of(cls, name: str) -> "_LoggerState":
        logger = logging.getLogger(name)
        return cls(logger.level, list(logger.handlers), logger.propagate)

    def give_to(self, name: str) -> None:
        logger = logging.getLogger(name)
        logger.handlers = self.handlers
        logger.propagate = self.propagate
        if logger.level != self.level:  # Setting a level is slow: it clears every logger's cache.
            logger.setLevel(self.level)


@contextmanager
def _quiet_environment() -> Iterator[None]:
    variables = dict(_ENVIRONMENT)
    variables["MLFLOW_HTTP_REQUEST_TIMEOUT"] = os.environ.get("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
    if os.environ.get("MLFLOW_TRACKING_TOKEN") or os.environ.get("MLFLOW_TRACKING_PASSWORD"):
        variables["NETRC"] = os.devnull  # A `default` entry in ~/.netrc would take their place.
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def quiet_mlflow() -> Iterator[None]:
    """Silence MLflow for one call, and leave the caller's environment and loggers as they were."""
    states = {name: _LoggerState.of(name) for name in _LOGGERS}
    with _quiet_environment(), warnings.catch_warnings(action="ignore"):
        try:
            import mlflow  # noqa: F401 (the first import sets these loggers up)

            if not states["mlflow"].handlers:
                # The caller may use MLflow later, and then needs what that import has set up.
                states["mlflow"] = _LoggerState.of("mlflow")
            for name in _LOGGERS:
                logger = logging.getLogger(name)
                logger.handlers = [logging.NullHandler()]
                logger.propagate = False
            yield
        finally:
            for name, state in states.items():
                state.give_to(name)
