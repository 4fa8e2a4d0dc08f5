"""A run: from scenarios, through a back end, into the store."""
