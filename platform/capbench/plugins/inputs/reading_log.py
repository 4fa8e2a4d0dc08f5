"""All that one plugin has read in this process.

A *reading* is an input's name with the fingerprint that it had when the plugin read it.
A module may keep what it has read, so a trial counts as having read all that came before it.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from capbench.plugins.inputs.fingerprints import PLACE, Folders, fingerprint
from capbench.plugins.plugin import Plugin
from capbench.plugins.versions.code import Code
from capbench.plugins.versions.libraries import UNDERSTOOD, is_understood
from capbench.plugins.versions.sources import has_computed_import, imported_names
from capbench_tracking.inputs import InputKind, Reading, kind_of, subject_of

_CHANGING_FOLDERS = ("/dev/", "/proc/", "/sys/")


class ReadingLog:
    """The readings of one plugin's code, whatever parameters it is played with.

    Attributes:
        is_vouched_for: whether the plugin has called `capbench.reads_only`.
        in_version: the paths that its present parameters name. Their content is in its version.
    """

    def __init__(self, plugin: Plugin) -> None:
        self.is_vouched_for = False
        self.in_version: set[Path] = set()
        self._folders = Folders.of(plugin)
        self._readings: dict[Reading, None] = {}  # a set that keeps its order
        self._in_this_trial: dict[str, str] = {}
        self._paths_read: set[str] = set()
        self._paths_written: set[str] = set()
        self._variables_set: set[str] = set()
        self._unseen: str | None = None  # the first reason why we cannot see all that it reads
        self._other_libraries: list[str] = []
        self._note_libraries(plugin)

    def _note_libraries(self, plugin: Plugin) -> None:
        self.note(InputKind.PLATFORM.named("python"))
        self.note(InputKind.PLATFORM.named("numpy"))  # every plugin is handed its generator
        for code in plugin.codes:
            for reason in _unseen_in_source(code):
                self.note_unseen(reason)
            for module in code.libraries:
                if module in UNDERSTOOD:
                    self.note(InputKind.PLATFORM.named(UNDERSTOOD[module]))
                else:
                    self.note(InputKind.LIBRARY.named(module))
                if not is_understood(module):
                    self._other_libraries.append(module)

    def note(self, name: str) -> None:
        """Take the fingerprint of an input that the plugin is about to read."""
        value = fingerprint(name, self._folders) or ""
        earlier = self._in_this_trial.get(name, value)
        self._in_this_trial[name] = value
        if earlier == value:
            return
        # The input has changed within one trial. If a path came or went, the plugin is polling it.
        if kind_of(name) is InputKind.EXISTENCE:
            self.note_unseen(f"waits for {subject_of(name)}")
        else:
            self._readings[Reading(name, earlier)] = None  # the run will see both, and stop

    def note_path(self, kind: InputKind, path: Path) -> None:
        """Note a file or a folder that the plugin is about to read or ask about."""
        absolute = path.absolute()
        if absolute in self.in_version:
            return
        if str(absolute).startswith(_CHANGING_FOLDERS) or absolute.is_fifo():
            self.note_unseen(f"reads {absolute}")
            return
        spelling = self._folders.spell(path)
        self._paths_read.add(spelling)
        if spelling in self._paths_written:
            self._note_own_file(spelling)
            return
        self.note(kind.named(spelling))
        if not self._folders.is_portable(path):
            self.note(PLACE)  # From other folders, the plugin might have built another path.

    def note_written(self, path: Path) -> None:
        """Note a path that the plugin is about to write, make or remove."""
        spelling = self._folders.spell(path)
        self._paths_written.add(spelling)
        if spelling in self._paths_read:
            self._note_own_file(spelling)

    def _note_own_file(self, spelling: str) -> None:
        """What a plugin finds in a file of its own depends on the trials that came before."""
        self.note_unseen(f"both reads and writes {spelling}")
        for name in list(self._in_this_trial):
            if subject_of(name) == spelling:
                del self._in_this_trial[name]

    def note_variable(self, name: str) -> None:
        if name not in self._variables_set:
            self.note(InputKind.VARIABLE.named(name))

    def note_variable_set(self, name: str) -> None:
        """From now on a variable has the plugin's own value, and so is no input."""
        self._variables_set.add(name)

    def note_unseen(self, reason: str) -> None:
        """Note that the plugin does something through which it could read what we cannot see."""
        self._unseen = self._unseen or reason

    def end_trial(self) -> list[Reading]:
        """Return all readings so far, oldest first."""
        for name, value in self._in_this_trial.items():
            self._readings[Reading(name, value)] = None
        self._in_this_trial.clear()
        for module in self._other_libraries:
            if module in sys.modules:  # or its import has not run, as under `if TYPE_CHECKING`
                self.note_unseen(f"uses the library {module}")
        if self._unseen and not self.is_vouched_for:
            self._readings[Reading(InputKind.UNSEEN.named(self._unseen), "")] = None
        return list(self._readings)


def _unseen_in_source(code: Code) -> Iterator[str]:
    """Give the ways to read out of our sight that raise no event, or only once in a process."""
    for source in code.stored:
        if has_computed_import(source.text):
            yield "imports a module by a computed name"
        imported = {name.partition(".")[0] for name in imported_names(source.text)}
        if "multiprocessing" in imported:
            yield "starts a process"
        if "linecache" in imported:  # What it reads is passed over, since tracebacks use it too.
            yield "uses linecache"
        if source.folder and any(source.folder.glob("*.so")):
            yield "has a compiled extension"
    if not code.snapshot.sources and not code.pickled and code.is_users:
        yield "has no source"
