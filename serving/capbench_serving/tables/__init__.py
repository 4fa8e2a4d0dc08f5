"""Users' tables, however they were saved: load tests, logs and traces of requests."""
