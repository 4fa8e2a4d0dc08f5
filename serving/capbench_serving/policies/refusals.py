"""The most requests in flight that a server takes without refusing any.

After refusals, its ceiling falls to the load that it did hold. From there the ceiling bisects
towards the limit at which it refused.
"""

import math

from capbench import jit
from capbench_serving.policies.state import ServerBelief

_PATIENCE = 60  # After this many rounds without a refusal, a higher limit is tried again.


@jit(fast=True)
def forget(server: ServerBelief) -> None:
    """Lift a server's ceiling."""
    server.ceiling = math.inf
    server.refusing_limit = math.inf
    server.clean_rounds = 0.0
    server.last_refused_share = 0.0


@jit(fast=True)
def _after_refusals(server: ServerBelief, limit: int, in_flight: float, share: float) -> None:
    """Lower the ceiling. If that did not help last time, the load is not why requests fail."""
    if server.last_refused_share and share > server.last_refused_share / 4:
        server.background_failures = share
        forget(server)
        return
    server.refusing_limit = limit
    server.last_refused_share = share
    server.ceiling = max(min(math.ceil(in_flight - 1e-6), limit - 1), 1)
    server.clean_rounds = 0


@jit(fast=True)
def _raise_ceiling(server: ServerBelief) -> None:
    """Go half of the way to the limit that refused, but by a quarter at the most."""
    server.clean_rounds += 1
    if server.clean_rounds > _PATIENCE:
        server.refusing_limit = math.ceil(1.1 * server.refusing_limit)
        server.clean_rounds = _PATIENCE - 3
    half_way = math.ceil((server.refusing_limit - 1 - server.ceiling) / 2)
    server.ceiling += min(half_way, math.ceil(server.ceiling / 4))


@jit(fast=True, inline=False)
def learn(
    server: ServerBelief, limit: int, in_flight: float, answered: float, failed: float
) -> None:
    """Take in the counts of one round. Only failures well above the background are refusals."""
    total = answered + failed
    expected = server.background_failures * total
    if failed > expected + 4 * math.sqrt(expected) + 0.002 * total:
        _after_refusals(server, limit, in_flight, failed / total)
        return
    if expected:
        server.background_failures += 0.1 * (failed / max(total, 1.0) - server.background_failures)
    server.last_refused_share = 0.0
    if limit >= server.ceiling:
        _raise_ceiling(server)
