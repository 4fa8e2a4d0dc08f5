"""Playing one policy on one instance."""
