"""Help for those who write plugins: scaffolds, checks and the listing."""
