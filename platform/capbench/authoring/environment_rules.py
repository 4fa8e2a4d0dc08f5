"""The rules of an environment's contract. Each function returns a fault, or None if it holds."""

import pickle
import random
from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType

import numpy as np

from capbench.authoring.environment_trials import Recording, Way
from capbench.authoring.generator_marks import fixed_seed_fault


def unrepeatable(first: Recording, again: Recording) -> str | None:
    """Two trials with one seed and the same actions must be the same."""
    if first.is_same_trial(again):
        return None
    return (
        "two trials with one seed and the same actions differed. "
        "Draw only from the `rng` that it gets, and keep no state in the module"
    )


def same_for_all_seeds(one_seed: Recording, other_seed: Recording) -> str | None:
    """A world without chance may be the same for all seeds, but not one that draws."""
    private_generators = list(_generator_states(one_seed.world, {id(one_seed.given_rng)}))
    if private_generators and one_seed.is_same_trial(other_seed):
        return (
            "seeds 0 and 1 gave the same trial, so all seeds would count as repeats that they are "
            "not. Draw from the `rng` that it gets, and not from a generator with a seed of its own"
        )
    return fixed_seed_fault(one_seed.marks_when_made, other_seed.marks_when_made)


def noise_from_global_generator(recordings: Iterable[Recording]) -> str | None:
    """No round may draw from a global generator."""
    for recording in recordings:
        for name, mark in recording.marks_at_start.items():
            if mark != recording.marks_at_end[name]:
                return (
                    f"its rounds draw from the global random generator {name}. A policy that does "
                    "so too would shift the noise, and its trials would fail. "
                    "Draw only from the `rng` that it gets"
                )
    return None


def noise_by_action(by_way: Mapping[Way, Recording]) -> str | None:
    """Every way to play one seed must leave the world's generators in the same state."""
    first_way, *other_ways = by_way
    for way in other_ways:
        if _final_states(by_way[way]) != _final_states(by_way[first_way]):
            return (
                f"it drew other random numbers for {way.name} than for {first_way.name}, so "
                "policies would meet different noise and paired tests would lose their power. Draw "
                "for every arm in every round, played or not, before looking at the action"
            )
    return None


def _final_states(recording: Recording) -> str:
    """Return as text the state of each generator that the environment was given, or keeps."""
    states = _generator_states([recording.given_rng, recording.world], set())
    return repr(list(states))


def _generator_states(value: object, visited_ids: set[int]) -> Iterator[object]:
    """Yield the state of every generator in a value, its items and its attributes."""
    if id(value) in visited_ids or isinstance(value, type | ModuleType):
        return
    visited_ids.add(id(value))
    parts: Iterable[object] = ()
    if isinstance(value, np.random.Generator):
        yield value.bit_generator.state
    elif isinstance(value, np.random.RandomState | random.Random):
        yield pickle.dumps(value)
    elif isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, dict):
        parts = value.values()
    else:
        parts = getattr(value, "__dict__", {}).values()
    for part in parts:
        yield from _generator_states(part, visited_ids)
