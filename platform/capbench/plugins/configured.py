"""A plugin with its parameters: all that fixes what it does, and all that a worker needs."""

import copy
import json
import pickle
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from capbench.common.streams import stream
from capbench.contracts.policy import Problem
from capbench.contracts.quantities import check_made_as_declared, quantities_of
from capbench.errors import FieldError, InputError, NotApplicable
from capbench.parsing.calls import call_form
from capbench.plugins import parameters, registry
from capbench.plugins.files import Data, data_of, items_in, map_items, map_paths, paths_in
from capbench.plugins.finding import summary_of
from capbench.plugins.kinds import ENVIRONMENT, METRIC, POLICY, Kind
from capbench.plugins.makers import PolicyMaker
from capbench.plugins.versions.by_value import by_value
from capbench.plugins.versions.code import Code, hashed
from capbench_tracking.quantity import DIRECTIONS, Quantity

# A class that `is_cheap_to_make` is tried on this, to find a bad parameter before anything starts.
_ANY_PROBLEM = Problem(arms=1, plays=1, horizon=1, sigma=1.0, scarce=True)


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """One version of a plugin."""

    kind: Kind
    code: Code
    version: str
    summary: str
    given: dict[str, Any]  # the parameters that were given, as plain data
    params: dict[str, Any]  # all parameters, defaults filled in, as plain data
    arguments: bytes  # the given parameters as they were given, pickled
    data: Data
    converts: bool  # whether a parameter is an array, an enum or a path
    # The policies among its parameters, by how they were given. `data` has their files.
    inner: dict[str, "Plugin"]
    ranges: dict[str, Any]  # those that its class brings for `tune`, as a scenario would give them
    needs_rounds: bool  # for a metric, whether it needs every round of a trial
    better: str  # for a metric, the direction that its function declares, or an empty text
    quantities: dict[str, Quantity]  # for an environment, those that it declares

    @property
    def with_inner(self) -> list["Plugin"]:
        """Itself, and all the policies that it is given."""
        return [self, *(each for plugin in self.inner.values() for each in plugin.with_inner)]

    @property
    def codes(self) -> list[Code]:
        return [plugin.code for plugin in self.with_inner]

    @property
    def code_key(self) -> tuple[tuple[str, str], ...]:
        """A key that is the same for all versions of it that differ only in parameters."""
        return tuple((code.digest, code.reference) for code in self.codes)

    @property
    def is_users(self) -> bool:
        return any(code.is_users for code in self.codes)

    @property
    def has_source(self) -> bool:
        return all(code.has_source for code in self.codes)

    def bare(self) -> "Plugin":
        """Without the content of its files, which travels apart so as to travel once."""
        return replace(self, data=Data(self.data.files))

    def inner_at(self, name: str) -> "Plugin | None":
        """The policy that is one of its parameters."""
        return self.inner.get(f"PolicyMaker({self.params.get(name)!r})")

    def variants(
        self,
        changes: Sequence[Mapping[str, Any]],
        code: Code | None = None,
        folder: Path | None = None,
    ) -> list["Plugin"]:
        """With some parameters changed, or for other `code`. Only new files are read, in `folder`.

        A name such as `policy.delta` is a parameter of the policy that it wraps.
        """
        with self.code.loaded() as found:
            given, inner, grid = pickle.loads(self.arguments), dict(self.inner), []
            known = parameters.signature(self.kind, found)
            filled = known.filled(known.checked(given))
            for change in changes:
                grid.append(given | {k: v for k, v in change.items() if "." not in k})
                for name in {key.partition(".")[0] for key in change if "." in key}:
                    if (wrapped := self.inner_at(name)) is None:
                        raise FieldError(name, f"is no policy among {self.code.name}'s parameters")
                    own = (key for key in change if key.startswith(f"{name}."))
                    (new,) = wrapped.variants([{k.partition(".")[2]: change[k] for k in own}])
                    grid[-1][name] = {"name": filled[name]._name, "params": new.given}
                    inner[repr(PolicyMaker(grid[-1][name]))] = new.bare()
            return configured(
                self.kind, code or self.code, grid, folder, replace(self, inner=inner)
            )

    @contextmanager
    def loaded(
        self, unpacked: str, *, stay: bool = False
    ) -> Iterator[tuple[Any, Callable[..., Any]]]:
        """Its class or function, and what calls it with the parameters and `unpacked` files."""
        with ExitStack() as stack:
            makes = {
                key: stack.enter_context(plugin.loaded(unpacked, stay=stay))[1]
                for key, plugin in self.inner.items()
            }
            found = stack.enter_context(self.code.loaded(stay=stay))
            known = parameters.signature(self.kind, found)
            params = known.checked(pickle.loads(self.arguments))
            with_paths = {k: v for k, v in known.filled(params).items() if paths_in(v)}
            with_policies = {
                name: map_items(value, PolicyMaker, lambda maker: maker._with(makes[repr(maker)]))
                for name, value in known.filled(params).items()
                if items_in(value, PolicyMaker)
            }
            params = known.passed(params)

            def call(*leading: Any) -> Any:
                # Copied for each call: a trial that changes a list must not change it for the next.
                # And files are looked at again, so that none that has changed is read.
                found_here = map_paths(with_paths, lambda p: self.data.files[str(p)].here(unpacked))
                made = found(
                    *leading, **(params and copy.deepcopy(params)) | found_here | with_policies
                )
                if self.kind is ENVIRONMENT:
                    check_made_as_declared(made, self.quantities)
                return made

            call.func = found  # type: ignore[attr-defined]  # as a `partial` has it
            yield found, call


def configured(
    kind: Kind,
    code: Code,
    grid: Sequence[Mapping[str, Any]],
    folder: Path | None,
    earlier: Plugin | None = None,
) -> list[Plugin]:
    """The versions of some code, one for each set of parameters, which it checks.

    The files and policies of an `earlier` version are not looked for again.
    """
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
            filled = known.filled(given)
            inner = {
                repr(maker): _inner(name, maker, folder, earlier)
                for name, value in filled.items()
                for maker in items_in(value, PolicyMaker)
            }
            paths = (
                *paths_in(filled),
                *(Path(p) for each in inner.values() for p in each.data.files),
            )
            is_known = earlier and earlier.data.files.keys() == set(map(str, paths))
            data = earlier.data if earlier and is_known else read(tuple(dict.fromkeys(paths)))
            if vars(found).get("is_cheap_to_make") is True:  # a subclass may not be
                _try_to_make(kind, found, known.passed(given) | _located_files(filled, data))
            plugins.append(
                Plugin(
                    kind=kind,
                    code=code,
                    version=_version(code, filled, data, inner),
                    inner=inner,
                    ranges=_ranges_of(found, known),
                    needs_rounds=getattr(found, "needs_rounds", True) is not False,
                    better=_direction_of(found) if kind is METRIC else "",
                    quantities=quantities_of(found) if kind is ENVIRONMENT else {},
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


def _inner(name: str, maker: PolicyMaker, folder: Path | None, earlier: Plugin | None) -> Plugin:
    if earlier and repr(maker) in earlier.inner:
        return earlier.inner[repr(maker)]
    try:
        (plugin,) = configured(POLICY, registry.find(maker._name, folder), [maker._params], folder)
    except InputError as error:
        raise FieldError(name, str(error)) from None
    return plugin.bare()


def _located_files(params: Mapping[str, Any], data: Data) -> dict[str, Any]:
    """Return the parameters that name files, with each path leading to where its file was found."""
    with_paths = {name: value for name, value in params.items() if paths_in(value)}
    return dict(map_paths(with_paths, lambda path: data.files[str(path)].path))


def _try_to_make(kind: Kind, found: Any, params: Mapping[str, Any]) -> None:
    """Raise what its constructor says of its parameters. All else is for a trial to find."""

    def declines(problem: Problem, rng: Any) -> Any:
        raise NotApplicable

    rng = stream(0, "policy")
    params = map_items(dict(params), PolicyMaker, lambda maker: maker._with(declines))
    try:
        found(*((_ANY_PROBLEM, rng) if kind is POLICY else (rng, 1)), **params)
    except InputError:
        raise
    except Exception:
        return


def _direction_of(metric: Callable[..., object]) -> str:
    """Return a metric's attribute `better`, or an empty text if it has none."""
    better = getattr(metric, "better", "")
    if better not in ("", *DIRECTIONS):
        raise InputError(f"{metric.__name__}.better must be 'lower' or 'higher', not {better!r}")
    return better


def _ranges_of(found: Any, known: parameters.Signature) -> dict[str, Any]:
    """A class's `ranges`, if that is what the attribute is. Inherited ones may no longer apply."""
    ranges = getattr(found, "ranges", None)
    if not isinstance(ranges, Mapping) or not all(isinstance(r, Mapping) for r in ranges.values()):
        return {}
    is_own = "ranges" in vars(found)
    return {n: parameters.plain(r) for n, r in ranges.items() if is_own or n in known.parameters}


def _shown(params: Mapping[str, Any], typed: Mapping[str, Any]) -> dict[str, Any]:
    """Plain data that reads back the same: what was typed, where a value has no plain form."""
    shown = {name: parameters.plain(value) for name, value in params.items()}
    opaque = [name for name in typed if re.search(r"<\w+ [0-9a-f]{12}>", repr(shown[name]))]
    return shown | {name: parameters.plain(typed[name]) for name in opaque}


def _version(code: Code, params: Mapping[str, Any], data: Data, inner: Mapping[str, Plugin]) -> str:
    def identity_of(maker: PolicyMaker) -> str:
        """Within a recorded version, another goes by its name: the records' test covers that."""
        plugin = inner[repr(maker)]
        if plugin.is_users or code.is_users:
            return f"<policy {plugin.version}>"
        given = maker._as_given
        return given if isinstance(given, str) else call_form(plugin.code.name, plugin.given)

    params = map_items(dict(params), PolicyMaker, identity_of)
    by_content = map_paths(params, lambda path: f"<file {data.files[str(path)].digest}>")
    identity = [code.digest, parameters.plain(by_content, exact=True)]
    return hashed(json.dumps(identity, sort_keys=True))[:16]


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return type(value) in (bool, int, float, str, type(None))
