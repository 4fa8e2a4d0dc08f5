"""Telling from the call stack which plugin is reading, and through whose code."""

import traceback
from dataclasses import dataclass
from types import FrameType

from capbench.plugins.inputs.reading_log import ReadingLog
from capbench.plugins.plugin import Plugin
from capbench.plugins.versions.recorded import OURS
from capbench.plugins.versions.sources import is_installed

# What these read on a plugin's behalf does not reach the plugin. They compile, find packages,
# show source or choose a temporary name.
_TOOLS = (
    "numba.",
    "llvmlite.",
    "capbench.compiling.",
    "importlib.metadata.",
    "linecache.",
    "tempfile.",
)
_IMPORT = "_find_and_load"  # the function of Python's through which every import goes
_TRIALS_BEGIN_IN = "capbench.execution."


def source_files(plugin: Plugin) -> set[str]:
    return {source.path for code in plugin.codes for source in code.snapshot.sources}


class Reader:
    """A user's plugin that is being watched, with its log."""

    def __init__(self, plugin: Plugin, log: ReadingLog) -> None:
        self.log = log
        self._files = source_files(plugin)
        self._came_by_value = any(code.pickled for code in plugin.codes)

    def has_code_in(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        if file in self._files:
            return True
        # A class from a script or a notebook has no files of its own, so all users' code counts.
        return self._came_by_value and not _is_a_librarys(frame)


@dataclass(frozen=True)
class Callers:
    """Who is behind one call.

    Attributes:
        logs: those of the plugins whose code is on the stack.
        between: the functions between that code and the call, each as `module.function`.
    """

    logs: list[ReadingLog]
    between: list[str]


def callers_of(innermost: FrameType | None, readers: list[Reader]) -> Callers:
    """Find the plugins behind a call. There are none if an import or a tool of ours made it."""
    logs: list[ReadingLog] = []
    between: list[str] = []
    for frame, _ in traceback.walk_stack(innermost):
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(_TRIALS_BEGIN_IN):
            break
        logs += [reader.log for reader in readers if reader.has_code_in(frame)]
        if logs:
            continue
        function = f"{module}.{frame.f_code.co_name}"
        if function.startswith(_TOOLS) or frame.f_code.co_name == _IMPORT:
            break
        between.append(function)
    return Callers(list(dict.fromkeys(logs)), between)


def _is_a_librarys(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in OURS or file.startswith("<frozen") or is_installed(file)
