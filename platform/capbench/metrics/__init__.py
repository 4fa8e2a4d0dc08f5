"""What a metric is handed, and the bundled metrics.

It may import `worlds` and all below.
"""
