"""A plugin with its parameters: all that fixes what it does, and all that a worker needs."""

import copy
import json
import pickle
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from capbench.errors import NotApplicable
from capbench.model.problem import Problem
from capbench.model.streams import stream
from capbench.plugins import parameters
from capbench.plugins.files import Data, data_of, map_paths, paths_in
from capbench.plugins.finding import summary_of
from capbench.plugins.kinds import METRIC, POLICY, Kind
from capbench.versioning.code import Code, hashed
from capbench.versioning.pickling import by_value

# Built-ins are tried on this, so that a parameter out of range is found before anything starts.
_ANY_PROBLEM = Problem(arms=1, plays=1, horizon=1, sigma=1.0, scarce=True)


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """One version of a plugin.

    Attributes:
        given: the parameters that were given, as plain data.
        params: all parameters, defaults filled in, as plain data.
        arguments: the given parameters as they were given, pickled.
        converts: whether a parameter is an array, an enum or a path.
    """

    kind: Kind
    code: Code
    version: str
    summary: str
    given: dict[str, Any]
    params: dict[str, Any]
    arguments: bytes
    data: Data
    converts: bool

    def bare(self) -> "Plugin":
        """Without the content of its files, which travels apart so as to travel once."""
        return replace(self, data=Data(self.data.files))

    def variants(self, changes: Sequence[Mapping[str, Any]]) -> list["Plugin"]:
        """The same code with some parameters changed. It needs none of the user's files."""
        with self.code.loaded():
            given = pickle.loads(self.arguments)
            return configured(self.kind, self.code, [given | c for c in changes], None, self.data)

    @contextmanager
    def loaded(
        self, unpacked: str, *, stay: bool = False
    ) -> Iterator[tuple[Any, Callable[..., Any]]]:
        """Its class or function, and what calls it with the parameters and `unpacked` files."""
        with self.code.loaded(stay=stay) as found:
            known = parameters.signature(self.kind, found)
            params = known.checked(pickle.loads(self.arguments))
            with_paths = {k: v for k, v in known.filled(params).items() if paths_in(v)}
            params = known.passed(params)

            def call(*leading: Any) -> Any:
                # Copied for each call: a trial that changes a list must not change it for the next.
                # And files are looked at again, so that none that has changed is read.
                found_here = map_paths(with_paths, lambda p: self.data.files[str(p)].here(unpacked))
                return found(*leading, **(params and copy.deepcopy(params)) | found_here)

            yield found, call


def configured(
    kind: Kind,
    code: Code,
    grid: Sequence[Mapping[str, Any]],
    folder: Path | None,
    known_data: Data | None = None,
) -> list[Plugin]:
    """The versions of some code, one for each set of parameters, which it checks."""
    # A parameter such as a member of the plugin's own enum must be the one that its class sees.
    importable = [] if code.pickled else [source.name for source in code.snapshot.sources]
    pickled = [pickle.dumps(g) if _is_plain(g) else by_value(g, importable) for g in grid]
    here = Path.cwd()
    read = cache(lambda paths: data_of(paths, [here, here / (folder or "")]))
    with code.loaded() as found:
        known, plugins = parameters.signature(kind, found), []
        for arguments in pickled:
            typed = pickle.loads(arguments)
            given = known.checked(typed)
            if code.built_in and kind is not METRIC:
                rng = stream(0, "policy")
                with suppress(NotApplicable):
                    found(*((_ANY_PROBLEM, rng) if kind is POLICY else (rng, 1)), **given)
            filled = known.filled(given)
            paths = paths_in(filled)
            is_known = known_data and known_data.files.keys() == set(map(str, paths))
            data = known_data if known_data and is_known else read(paths)
            plugins.append(
                Plugin(
                    kind=kind,
                    code=code,
                    version=_version(code, filled, data),
                    summary=summary_of(found),
                    given=_shown(given, typed),
                    params=_shown(filled, typed),
                    arguments=arguments,
                    data=data,
                    converts=bool(data.files)
                    or parameters.plain(filled) != parameters.plain(filled, exact=True),
                )
            )
    return plugins


def _shown(params: Mapping[str, Any], typed: Mapping[str, Any]) -> dict[str, Any]:
    """Plain data that reads back the same: what was typed, where a value has no plain form."""
    shown = {name: parameters.plain(value) for name, value in params.items()}
    opaque = [name for name in typed if re.search(r"<\w+ [0-9a-f]{12}>", repr(shown[name]))]
    return shown | {name: parameters.plain(typed[name]) for name in opaque}


def _version(code: Code, params: Mapping[str, Any], data: Data) -> str:
    by_content = map_paths(params, lambda path: f"<file {data.files[str(path)].digest}>")
    identity = [code.digest, parameters.plain(by_content, exact=True)]
    return hashed(json.dumps(identity, sort_keys=True))[:16]


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return type(value) in (bool, int, float, str, type(None))
