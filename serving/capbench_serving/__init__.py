"""Limits for real servers: load tests, the world `queues`, the policy `limit-ts`, and `fit`.

It uses only what `capbench` makes public, and is found through entry points like any other package.
"""
