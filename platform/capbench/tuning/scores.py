"""The score by which a search orders its candidates, over settings of different sizes."""

from collections.abc import Sequence
from statistics import fmean

from capbench_tracking.quantity import Direction

# No setting's scale is below this share of the largest, or a mean of 0 would outweigh all others.
_SMALLEST_SCALE = 1e-3


def score(
    means: Sequence[float], reference_means: Sequence[float], better: Direction | None
) -> float:
    """Return 1, less a candidate's mean relative improvement on the reference. Lower is better.

    Each setting's improvement is divided by the size of the reference's mean there, whatever its
    sign. So for regret, the score is the mean ratio to the reference's.
    """
    sizes = [abs(mean) for mean in reference_means]
    smallest_scale = _SMALLEST_SCALE * max(sizes)
    if smallest_scale == 0:
        smallest_scale = 1.0
    scales = [max(size, smallest_scale) for size in sizes]
    sign = -1 if better == "higher" else 1

    def loss(values: Sequence[float]) -> float:
        return sign * fmean(value / scale for value, scale in zip(values, scales, strict=True))

    # For regret the bracket is 0, so that adding it rounds no small score away.
    return loss(means) + (1 - loss(reference_means))
