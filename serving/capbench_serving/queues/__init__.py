"""`queues`: single requests, behind a router that holds each server to a limit.

Like a user's world, it uses only what `capbench` makes public.
"""
