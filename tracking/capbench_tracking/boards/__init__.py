"""What a leaderboard shows, and its statistics.

It may import `store` and what that may.
"""
