"""Keeping MLflow from calling hosts of its own, and from talking."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

# Without these MLflow calls hosts of its own.
OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
_ENVIRONMENT = OFFLINE | {
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # we retry, and say so
}
_LOGGERS = ("mlflow", "alembic", "sqlalchemy.engine", "huey", "urllib3")


@contextmanager
def quiet_mlflow() -> Iterator[None]:
    """Silence MLflow for one call, and leave the caller's environment and loggers as they were."""
    wanted = {"MLFLOW_HTTP_REQUEST_TIMEOUT": os.environ.get("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")}
    if os.environ.get("MLFLOW_TRACKING_TOKEN") or os.environ.get("MLFLOW_TRACKING_PASSWORD"):
        wanted["NETRC"] = os.devnull  # a `default` entry in ~/.netrc would take their place
    before = {name: os.environ.get(name) for name in (*_ENVIRONMENT, *wanted)}
    loggers = [logging.getLogger(name) for name in _LOGGERS]
    states = [(logger.level, logger.handlers[:], logger.propagate) for logger in loggers]
    os.environ.update(_ENVIRONMENT | wanted)
    try:
        with warnings.catch_warnings(action="ignore"):
            import mlflow  # noqa: F401 (the first import sets these loggers up)

            if not states[0][1]:
                states[0] = (loggers[0].level, loggers[0].handlers[:], loggers[0].propagate)
            for logger in loggers:
                logger.handlers, logger.propagate = [logging.NullHandler()], False
            yield
    finally:
        for logger, (level, handlers, propagate) in zip(loggers, states, strict=True):
            logger.handlers, logger.propagate = handlers, propagate
            if logger.level != level:
                logger.setLevel(level)
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
