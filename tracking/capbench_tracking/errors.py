"""What can go wrong with stored results. The messages are meant for the user."""


class StoreError(Exception):
    """The store cannot be reached, read or written."""


class QueryError(Exception):
    """What was asked for is not in the store, or is no store."""


class Forbidden(StoreError):
    """The store knows who asks, and does not allow it."""
