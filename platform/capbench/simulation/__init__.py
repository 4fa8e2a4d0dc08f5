"""One trial: the stepped loop, the compiled loop, and the ledger that they share.

It may import `metrics` and all below, and neither Ray nor MLflow.
"""
