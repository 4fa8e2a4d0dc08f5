"""What a leaderboard shows, and its statistics."""
