"""Text as people type it: YAML, numbers, seeds and calls such as `orch(delta=0.1)`.

It may import `common`.
"""
