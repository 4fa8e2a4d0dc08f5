"""The figure of one trial, arm by arm."""

import numpy as np
import pytest

import capbench
from commands import QUICK, write

pytestmark = pytest.mark.usefixtures("store")


def test_a_replay_of_fifty_arms_has_a_heat_map(cli):
    write("w.yaml", "{horizon: 9, seeds: 1, environment: 'players(arms=50)', policies: uniform}")
    cli("run", "w.yaml", *QUICK)
    figure = capbench.load().replay("uniform", seed=0).plot()
    shapes = [np.shape(mesh.get_array()) for axes in figure.axes for mesh in axes.collections]
    assert (50, 9) in shapes
