"""These policies are for worlds that change."""
