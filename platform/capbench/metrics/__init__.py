"""What a metric is handed, and the bundled metrics.

It may import `worlds` and all below. `capbench_tracking.measures` declares the store's columns.
"""
