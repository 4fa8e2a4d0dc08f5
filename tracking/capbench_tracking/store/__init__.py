"""Writing results to MLflow and reading them back.

It may import `records`, `credentials` and `errors`.
"""
