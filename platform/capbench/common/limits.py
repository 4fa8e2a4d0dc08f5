"""The largest inputs that capbench accepts. A message names the one that is passed."""

ARMS = 10_000
PLAYS = 10**7
HORIZON = 10**12
SEED = 2**63 - 1
MAGNITUDE = 1e100  # of a utility, cost, σ or reward: their squares and sums must stay finite
CURVE_WORK = 2 * 10**9  # steps of the dynamic programme for the best action on curves
CURVE_VALUES = 2 * 10**7  # arms × plays that it tabulates
TRACE_VALUES = 5 * 10**7  # rounds × arms
FILE_BYTES = 2**20
SHIPPED_BYTES = 10**8  # of a package, and of the files that one plugin's parameters name
NESTING = 20
VALUES = 200_000  # in a scenario, with every alias expanded
CHANGES = 10**6  # in one trial
METRICS = 50
SETTINGS = 1_000
ENTRIES = 20_000
TRIALS = 10**7
