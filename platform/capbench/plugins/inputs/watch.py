"""Watching what users' plugins read while they are loaded and played.

Python's audit hook tells of the files that are opened and the folders that are listed. It has no
event for some other calls, such as reading a variable, so those functions are wrapped meanwhile.

Each call goes to a handler with its `Callers`: the logs of the plugins behind it, and the functions
`between` the plugin's code and the call. A library is *understood* if we see all that it reads.
"""

import importlib.util
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, wraps
from pathlib import Path
from typing import Any

from capbench.plugins.inputs.callers import Callers, Reader, callers_of
from capbench.plugins.inputs.reading_log import ReadingLog
from capbench.plugins.versions.code import Code
from capbench.plugins.versions.libraries import BUILT_INS, UNDERSTOOD, is_understood
from capbench_tracking.inputs import InputKind

# By audit event, the ways in which a plugin can read what we cannot see.
_UNSEEN_EVENTS = {
    "socket.connect": "uses the network",
    "socket.bind": "uses the network",
    "socket.sendto": "uses the network",
    "subprocess.Popen": "starts a program",
    "os.system": "starts a program",
    "os.posix_spawn": "starts a program",
    "os.fork": "starts a process",
    "os.forkpty": "starts a process",
    "ctypes.dlopen": "loads a C library",
    "sqlite3.connect": "opens a database",
    "builtins.input": "reads the terminal",
}
# These ask only what is at a path. Any other caller of `os.stat` may use the size or the time.
_ASKING_WHAT = ("exists", "lexists", "isfile", "isdir", "islink", "is_file", "is_dir", "is_symlink")
_ASKING_IF_LINK = ("lexists", "islink", "is_symlink")
# These ask about paths only on their way to another.
_FINDING_THE_WAY = ("makedirs", "mkdir", "realpath", "resolve")
# These ask about a path, and then have compiled code read it, which raises no event.
_READING_NATIVELY = ("pandas.io.parquet.read", "scipy.io._fast_matrix_market.")

Handler = Callable[[Callers, Sequence[Any]], None]


class _Watch(threading.local):
    """The plugins that this thread is watching."""

    readers: list[Reader] = []  # noqa: RUF012 (it is only ever replaced)


_WATCH = _Watch()


@contextmanager
def watching(readers: list[Reader]) -> Iterator[None]:
    """Within the block, write what some plugins read into their logs."""
    with ExitStack() as stack:
        if readers:
            _add_audit_hook()
            for owner, name, handle in _WRAPPED:
                original = getattr(owner, name)
                stack.callback(setattr, owner, name, original)
                setattr(owner, name, _watched(original, handle))
        stack.callback(setattr, _WATCH, "readers", _WATCH.readers)
        _WATCH.readers = readers
        yield


def reads_only(*paths: str | os.PathLike[str]) -> None:
    """Promise that a plugin reads nothing out of capbench's sight, but for some files and folders.

    capbench cannot see what another library, a program, a thread or a server reads. So the trials
    of a plugin that uses one are played again in every run. Call this at the top of the plugin's
    file or in its constructor, and they are reused while these paths, and all that capbench does
    see, stay the same. Outside a run it does nothing.

    Args:
        paths: the files and folders that are read in such a way, if there are any.
    """
    _handle_call(_on_promise, paths)


def _handle_call(handle: Handler, arguments: Sequence[Any]) -> None:
    """Have a call handled, if a watched plugin is behind it."""
    readers = _WATCH.readers
    if not readers:
        return
    _WATCH.readers = []  # taking a fingerprint reads files too
    try:
        callers = callers_of(inspect.currentframe(), readers)
        if callers.logs:
            handle(callers, arguments)
    finally:
        _WATCH.readers = readers


@cache
def _add_audit_hook() -> None:
    """A hook cannot be removed, so it is added once and does nothing between runs."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _AUDITED:
            _handle_call(_AUDITED[event], arguments)

    sys.addaudithook(hook)


def _watched(function: Callable[..., Any], handle: Handler) -> Callable[..., Any]:
    """Wrap a function so that its calls are handled like audit events."""

    @wraps(function)
    def wrapper(*arguments: Any, **named: Any) -> Any:
        _handle_call(handle, [*arguments, *named.values()])
        return function(*arguments, **named)

    return wrapper


def _path_in(argument: object) -> Path | None:
    """Return the path that was passed. None for a descriptor, or a file of a known library's."""
    if not isinstance(argument, str | bytes | os.PathLike):
        return None
    path = Path(os.fsdecode(argument))
    within_libraries = str(path).partition("/site-packages/")[2]
    if str(path) == os.devnull or within_libraries.partition("/")[0] in UNDERSTOOD:
        return None
    return path


def _reads_natively(callers: Callers) -> bool:
    return any(function.startswith(_READING_NATIVELY) for function in callers.between)


def _logs_unless_through_a_library(callers: Callers) -> list[ReadingLog]:
    """Other libraries look at much that is no input, such as the GPU that a worker was given.

    So we only note that one is in use. Its plugin is then played again, or has said what it reads.
    """
    if _reads_natively(callers):
        return callers.logs
    for function in callers.between:
        package = function.partition(".")[0]
        if not is_understood(package):
            _unseen(f"uses the library {package}")(callers, ())
            return []
    return callers.logs


def _on_open(callers: Callers, arguments: Sequence[Any]) -> None:
    path = _path_in(arguments[0])
    if path is None:
        return
    _, _, flags = arguments  # The event has the path, the mode and the flags.
    access = flags & os.O_ACCMODE
    starts_empty = flags & (os.O_TRUNC | os.O_EXCL)
    is_read = access != os.O_WRONLY and not starts_empty
    if is_read and path.suffix == ".pyc" and path.parent.name == "__pycache__":
        path = Path(importlib.util.source_from_cache(str(path)))  # a module loaded by its path
    if is_read and path.is_dir():
        _unseen("opens files through a folder's descriptor")(callers, ())
    for log in callers.logs:
        if access != os.O_RDONLY:
            log.note_written(path)
        if is_read:
            log.note_path(InputKind.FILE, path)


def _on_listing(callers: Callers, arguments: Sequence[Any]) -> None:
    _note_folder(InputKind.LISTING, callers, arguments[0])


def _on_scan(callers: Callers, arguments: Sequence[Any]) -> None:
    """The entries of `os.scandir` tell their sizes and times unseen, to whoever is handed them."""
    is_plugins_own_call = all(function.startswith(__name__) for function in callers.between)
    kind = InputKind.ENTRIES if is_plugins_own_call else InputKind.LISTING
    _note_folder(kind, callers, arguments[0])


def _note_folder(kind: InputKind, callers: Callers, folder: object) -> None:
    path = _path_in(os.curdir if folder is None else folder)
    if path is not None:
        for log in _logs_unless_through_a_library(callers):
            log.note_path(kind, path)


def _on_link(callers: Callers, arguments: Sequence[Any]) -> None:
    path = _path_in(arguments[0]) if arguments else None
    is_one_step_of_many = any(function.endswith(".realpath") for function in callers.between)
    if path is not None and not is_one_step_of_many:
        for log in _logs_unless_through_a_library(callers):
            log.note_path(InputKind.LINK, path)


def _on_stat(callers: Callers, arguments: Sequence[Any]) -> None:
    path = _path_in(arguments[0]) if arguments else None
    function_names = {function.rpartition(".")[2] for function in callers.between}
    if path is None or not function_names.isdisjoint(_FINDING_THE_WAY):
        return
    kind = InputKind.STATUS if function_names.isdisjoint(_ASKING_WHAT) else InputKind.EXISTENCE
    if _reads_natively(callers):
        kind = InputKind.TREE
    if not function_names.isdisjoint(_ASKING_IF_LINK):
        _on_link(callers, arguments)
    for log in _logs_unless_through_a_library(callers):
        log.note_path(kind, path)


def _on_access(callers: Callers, arguments: Sequence[Any]) -> None:
    """`os.access` tells no size or time, so it is handled as a `stat` on behalf of `exists`."""
    _on_stat(Callers(callers.logs, ["os.exists", *callers.between]), arguments)


def _on_rename(callers: Callers, arguments: Sequence[Any]) -> None:
    _on_change(callers, arguments[:1])
    _on_change(callers, arguments[1:])


def _on_change(callers: Callers, arguments: Sequence[Any]) -> None:
    path = _path_in(arguments[0])
    if path is not None:
        for log in callers.logs:
            log.note_written(path)


def _on_variable(callers: Callers, arguments: Sequence[Any]) -> None:
    _, name = arguments
    if isinstance(name, str | bytes):
        for log in _logs_unless_through_a_library(callers):
            log.note_variable(os.fsdecode(name))


def _on_variable_set(callers: Callers, arguments: Sequence[Any]) -> None:
    for log in callers.logs:
        log.note_variable_set(os.fsdecode(arguments[0]))


def _on_promise(callers: Callers, paths: Sequence[Any]) -> None:
    for log in callers.logs:
        log.is_vouched_for = True
        for path in paths:
            log.note_path(InputKind.TREE, Path(path))


def _on_plugin_loaded(callers: Callers, arguments: Sequence[Any]) -> None:
    """A plugin has another made by its name, as with `capbench.make_policy`."""
    code: Code = arguments[0]
    for log in callers.logs:
        if code.is_users:
            log.note_unseen(f"loads {code.name} by itself, and not as a parameter")
        else:
            log.note(InputKind.LIBRARY.named(BUILT_INS))


def _unseen(reason: str) -> Handler:
    def handle(callers: Callers, arguments: Sequence[Any]) -> None:
        for log in callers.logs:
            log.note_unseen(reason)

    return handle


_AUDITED: dict[str, Handler] = {
    "open": _on_open,
    "os.listdir": _on_listing,
    "os.scandir": _on_scan,
    "os.rename": _on_rename,
    "os.remove": _on_change,
    "os.mkdir": _on_change,
    "os.putenv": _on_variable_set,
    **{event: _unseen(reason) for event, reason in _UNSEEN_EVENTS.items()},
}
_WRAPPED: list[tuple[object, str, Handler]] = [
    (os, "stat", _on_stat),
    (os, "lstat", _on_stat),
    (os, "access", _on_access),
    (os, "readlink", _on_link),
    (os.path, "realpath", _on_link),
    (threading.Thread, "start", _unseen("starts a thread")),
    (Code, "loaded", _on_plugin_loaded),
    (type(os.environ), "__getitem__", _on_variable),
    (type(os.environ), "__iter__", _unseen("goes through all environment variables")),
]
