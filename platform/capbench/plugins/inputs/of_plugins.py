"""The logs of the users' plugins in one batch of trials."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from capbench.plugins.inputs.callers import Reader, source_files
from capbench.plugins.inputs.fingerprints import Folders, fingerprint
from capbench.plugins.inputs.reading_log import ReadingLog
from capbench.plugins.inputs.watch import watching
from capbench.plugins.plugin import Plugin
from capbench.plugins.versions import surroundings
from capbench.plugins.versions.members import members
from capbench_tracking.inputs import Reading

Readings = Mapping[str, Sequence[Reading]]
"""What some plugins have read, by the version of each."""


class WatchedPlugins:
    """Some users' plugins, whose readings are handed out after each trial."""

    def __init__(self, plugins: Sequence[Plugin]) -> None:
        self._plugins = {plugin.version: plugin for plugin in plugins}
        self._logs = {plugin.version: _log_of(plugin) for plugin in plugins}
        self._handed_out = dict.fromkeys(self._logs, 0)

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Watch the plugins within a block, which must include their loading."""
        for log in self._logs.values():
            log.in_version = set()
        readers = [Reader(self._plugins[version], log) for version, log in self._logs.items()]
        with watching(readers):
            yield

    def pass_over_parameters(self, plugin: Plugin, unpacked: str) -> None:
        """From now on, take no note of the files that a plugin's parameters name.

        What its module read on import still counts, since other parameters share that module.
        Plugins that share a source file cannot be told apart as readers, so all pass them over.
        """
        paths = _paths_in_parameters(plugin, unpacked)
        for version, other in self._plugins.items():
            shares_a_file = not source_files(other).isdisjoint(source_files(plugin))
            if version == plugin.version or shares_a_file:
                self._logs[version].in_version |= paths

    def end_trial(self) -> Readings:
        """Return the readings that have not been handed out in this batch."""
        readings = {}
        for version, log in self._logs.items():
            so_far = log.end_trial()
            readings[version] = so_far[self._handed_out[version] :]
            self._handed_out[version] = len(so_far)
        return readings


def _paths_in_parameters(plugin: Plugin, unpacked: str) -> set[Path]:
    """Return the files and folders that a plugin is handed, both where they are and as copies."""
    paths: set[Path] = set()
    for data_file in plugin.data.files.values():
        for root in (data_file.path, data_file.copy_in(unpacked)):
            for _, file in members(root):
                paths.update(path for path in (file, *file.parents) if path.is_relative_to(root))
    return paths


def _log_of(plugin: Plugin) -> ReadingLog:
    """A log lives as long as the plugin's modules do, which may keep what they have read."""
    memory = surroundings.memory()
    key = (ReadingLog, plugin.code_key)
    if key not in memory:
        memory[key] = ReadingLog(plugin)
    log: ReadingLog = memory[key]
    return log


def look_at(plugins: Sequence[Plugin], names_by_version: Mapping[str, Sequence[str]]) -> Readings:
    """Return what some inputs of some plugins are now. None of the plugins' code runs."""
    readings: dict[str, list[Reading]] = {}
    for plugin in plugins:
        folders = Folders.of(plugin)
        readings[plugin.version] = []
        for name in names_by_version.get(plugin.version, ()):
            value = fingerprint(name, folders)
            if value is not None:
                readings[plugin.version].append(Reading(name, value))
    return readings
