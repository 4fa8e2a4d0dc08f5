"""Finding, loading, versioning and checking policies."""
