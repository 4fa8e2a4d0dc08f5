"""The logs of the users' plugins in one batch of trials."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from capbench.plugins.inputs.callers import Reader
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
        """
        if plugin.version not in self._logs:
            return
        in_version = self._logs[plugin.version].in_version
        for data_file in plugin.data.files.values():
            for root in (data_file.path, data_file.copy_in(unpacked)):
                for _, file in members(root):
                    in_version.update(p for p in (file, *file.parents) if p.is_relative_to(root))

    def end_trial(self) -> Readings:
        """Return the readings that have not been handed out in this batch."""
        readings = {}
        for version, log in self._logs.items():
            so_far = log.end_trial()
            readings[version] = so_far[self._handed_out[version] :]
            self._handed_out[version] = len(so_far)
        return readings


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
