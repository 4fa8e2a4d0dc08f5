"""The world `queues`: single requests, behind a router that holds each server to a limit.

`environment` turns a scenario's `parameters` into a `state`. `events` plays a round on that state,
with the help of `servers` and `routers`.
"""
