"""The arguments and flags that several commands share."""

from typing import Annotated, Literal

from typer import Argument, Option

_SEEDS = "A count (20), an inclusive range (1000..1199) or a list (3,5,8)."

Scenarios = Annotated[
    list[str], Argument(metavar="SCENARIO...", help="Files, folders or bundled names.")
]
Policies = Annotated[
    list[str] | None,
    Option(
        "--policy",
        metavar="P",
        help="Add a policy: NAME, FILE.py[:Class] or module:Class, then (key=value), "
        "then ' as LABEL'. Repeatable.",
    ),
]
Only = Annotated[bool, Option("--only", help="Run just the policies given with --policy.")]
Seeds = Annotated[str | None, Option(metavar="S", help=_SEEDS)]
Sets = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a value, as instance.arms=10. Repeatable."),
]
Backend = Annotated[
    Literal["ray", "local"], Option(help="local runs in this process, for debuggers.")
]
Pip = Annotated[
    list[str] | None, Option(metavar="REQUIREMENT", help="Install this for the job. Repeatable.")
]
Cpus = Annotated[int | None, Option(metavar="N", help="The most CPUs to use at once.")]
Timeout = Annotated[float | None, Option(metavar="SECONDS", help="The time limit of one trial.")]
Force = Annotated[bool, Option("--force", help="Run stored trials again.")]
TrialRuns = Annotated[
    bool | None,
    Option(
        "--trial-runs/--no-trial-runs",
        help="Give each trial an MLflow run. By default on up to 100 seeds.",
        show_default=False,
    ),
]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would run, and stop.")]
TrackingUri = Annotated[
    str | None,
    Option(metavar="URI", help="The store. Default: MLFLOW_TRACKING_URI, else ./capbench-results."),
]
Project = Annotated[
    str | None,
    Option(metavar="NAME", help="Keeps a group's results apart. Default: CAPBENCH_PROJECT."),
]

Stored = Annotated[
    str | None,
    Argument(metavar="[SCENARIO]", help="A scenario or a suite. Default: all that are stored."),
]
Labels = Annotated[
    list[str] | None, Option("--policy", metavar="LABEL", help="Show only this. Repeatable.")
]
All = Annotated[bool, Option("--all", help="Add every other setting, version and forgotten row.")]
Latest = Annotated[bool, Option("--latest", help="Only the policies of the latest request.")]
Metric = Annotated[
    str, Option(metavar="COLUMN", help="Rank by this measured column, such as convergence_time.")
]
