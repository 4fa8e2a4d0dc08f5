"""The bundled worlds refuse parameters whose tables would exhaust the memory."""

import pytest

from commands import write


@pytest.mark.parametrize(
    ("world", "params", "message"),
    [
        ("delayed", "{delay: 1000000000}", "delay must be at most 1,000,000, not 1,000,000,000"),
        (
            "delayed",
            "{delay: 1000000, arms: 1000}",
            "arms × delay must be at most 20,000,000, not 1,000,000,000",
        ),
        (
            "random-capacity",
            "{arms: 10000, capacity: [1, 10000000], ratio: 1e-6}",
            "arms × the greatest capacity must be at most 20,000,000, not 100,000,000,000",
        ),
        (
            "priorities",
            "{arms: 5000, capacity: [1, 9000000], groups: [1000000, 1000000]}",
            "must be at most 20,000,000, not 10,000,000,000",
        ),
        ("priorities", "{capacity: [1, 1e18]}", "capacity must be at most 10,000,000"),
        ("players", "{arms: 10000, players: 10000}", "groups × arms at most 10,000"),
    ],
)
def test_a_world_too_large_to_play_is_refused_before_a_run(cli, world, params, message):
    text = f"horizon: 9\npolicies: uniform\nenvironment: {{name: {world}, params: {params}}}"
    assert message in cli("validate", write("s.yaml", text), status=2).err
