"""The most requests in flight that a server takes without refusing any."""

import math
from typing import Any

from capbench import jit

FIELDS = [
    ("ceiling", "f8"),  # the highest limit that it may get
    ("refuses_at", "f8"),  # the limit at which it last refused
    ("clean_rounds", "f8"),  # at the ceiling, since then
    ("last_share", "f8"),  # that it refused in the last round
    ("background", "f8"),  # the share that fails at any load
]
_PATIENCE = 60  # rounds without a refusal, after which a higher limit is tried again


@jit(fast=True)
def forget(server: Any) -> None:
    server.ceiling = server.refuses_at = math.inf
    server.clean_rounds = server.last_share = 0.0


@jit(fast=True, inline=False)
def learn(server: Any, limit: int, in_flight: float, answered: float, failed: float) -> None:
    """After refusals, fall back on the load that it did hold, and bisect from there.

    The counts are of one round. Failures that go on at that load are no refusals, but background.
    """
    total = answered + failed
    usual = server.background * total
    if failed > usual + 4 * math.sqrt(usual) + 0.002 * total:
        if server.last_share and failed / total > server.last_share / 4:
            server.background = failed / total
            forget(server)
            return
        server.refuses_at, server.last_share = limit, failed / total
        server.ceiling = max(min(math.ceil(in_flight - 1e-6), limit - 1), 1)
        server.clean_rounds = 0
        return
    server.background += 0.1 * (failed / max(total, 1.0) - server.background) if usual else 0.0
    server.last_share = 0.0
    if limit >= server.ceiling:
        server.clean_rounds += 1
        if server.clean_rounds > _PATIENCE:
            server.refuses_at = math.ceil(1.1 * server.refuses_at)
            server.clean_rounds = _PATIENCE - 3
        room = math.ceil((server.refuses_at - 1 - server.ceiling) / 2)
        server.ceiling += min(room, math.ceil(server.ceiling / 4))
