"""`limit-ts`, which sets limits on requests in flight from what a proxy reports.

It learns three things of each server: its `throughput` at each load, the `lateness` of its answers
at each mean latency, and the load at which its `refusals` begin. `learning` feeds those from a
round's report, and `limit_ts` chooses the limits.
"""
