"""Noticing that a plugin draws from a global random generator, or seeds one."""

from capbench.compiling import global_generators

GeneratorMarks = dict[str, bytes]
"""For each global random generator by name, a value that changes with every draw."""


def generator_marks() -> GeneratorMarks:
    """Return the marks of the global generators as they are now."""
    traces = zip(global_generators.NAMES, global_generators.traces(), strict=True)
    return {name: words.tobytes() for name, words in traces}


def fixed_seed_fault(one_seed: GeneratorMarks, other_seed: GeneratorMarks) -> str | None:
    """Return the fault of a plugin that seeds a global generator, from the marks of two trials.

    Two seeds lead to the same mark only if the plugin has put its own seed in their place.
    """
    for name, mark in one_seed.items():
        if mark == other_seed[name]:
            return (
                f"it seeds the global random generator {name} alike in all trials, so their draws "
                "would count as repeats that they are not. Leave the seeding to capbench"
            )
    return None
