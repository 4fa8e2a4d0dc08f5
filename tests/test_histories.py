"""Whatever happened before, a command shows what it would with an empty store and an empty cache.

benchmarks/long_histories.py draws more and longer histories, with every kind of edit.
"""

import pytest
from hypothesis import Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from histories.dials import COMMON
from histories.machine import Histories
from histories.study import make_empty_store


@pytest.mark.slow
def test_no_history_gives_a_wrong_number_or_loses_a_trial(tmp_path):
    empty_store = make_empty_store(tmp_path / "empty")
    # Shrinking would take many minutes. A failure lists its steps, and the long form shortens them.
    short = settings(max_examples=5, stateful_step_count=10, phases=[Phase.generate])
    run_state_machine_as_test(seed(0)(lambda: Histories(empty_store, COMMON)), settings=short)
