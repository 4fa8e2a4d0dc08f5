"""Stores filled with figures that a test chooses, so that it can work out what a board must say."""

from capbench_tracking.records import PolicyRecord, Request, SettingRecord
from capbench_tracking.store.location import Location
from capbench_tracking.store.parts import COLUMNS
from capbench_tracking.store.store import Store


def trials(values, first_seed=0):
    """Columns from a regret, a status, or a dict of columns for each seed."""
    rows = []
    for seed, value in enumerate(values, first_seed):
        if isinstance(value, str):
            value = {"status": value, "error": f"why it is {value}"}
        elif not isinstance(value, dict):
            value = {"regret": value}
        rows.append({"seed": seed, "status": "ok", "best_value": 10.0, "seconds": 0.5, **value})
    return {name: [row.get(name) for row in rows] for name in COLUMNS["trials"]}


def put(settings, *, seeds=4, owner="tester", scenario="s", versions=None):
    """Store a request. `settings` maps each setting to each label's trials."""
    experiment = Store(Location.of(), print).experiment(scenario)
    labels = dict.fromkeys(label for entries in settings.values() for label in entries)
    request = Request(
        scenario=scenario,
        description="",
        owner=owner,
        spans=[[0, seeds - 1]],
        settings=[
            SettingRecord(id=name, name=name, horizon=100, swept={}, instance={}, bounds=[])
            for name in settings
        ],
        policies=[
            PolicyRecord(
                label=label,
                version=(versions or {}).get(label, label),
                name="p",
                summary="",
                params={},
            )
            for label in labels
        ],
        provenance={"reproduce": "capbench run s"},
    )
    experiment.add_request(request, {})
    stored = experiment.entries()
    for setting in request.settings:
        for policy in request.policies:
            if values := settings[setting.name].get(policy.label):
                entry = stored.get((setting.id, policy.version))
                entry = entry or experiment.add_entry(request, setting, policy, {})
                entry.add({"trials": trials(values)})
    return experiment
