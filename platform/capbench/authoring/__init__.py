"""Help for those who write plugins: scaffolds, checks and the listing.

It may import `api` and all below.
"""
