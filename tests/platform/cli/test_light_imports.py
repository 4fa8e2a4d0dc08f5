"""A command that plays nothing does not wait for the libraries that a run needs."""

from commands import (
    Program,
)


def modules_imported_by(*arguments):
    done = Program("-X", "importtime", "-m", "capbench", *arguments, python=True).wait()
    return {line.split("|")[-1].strip() for line in done.err.splitlines()}


def test_help_imports_neither_numpy_nor_ray_nor_mlflow():
    assert not {"numpy", "ray", "mlflow"} & modules_imported_by("--help")


def test_validate_imports_neither_pandas_nor_ray_nor_mlflow():
    assert not {"pandas", "ray", "mlflow"} & modules_imported_by("validate", "paper")
