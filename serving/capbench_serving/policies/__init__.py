"""`limit-ts`, which sets limits on requests in flight from what a proxy reports."""
