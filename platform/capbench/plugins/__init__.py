"""From the name of a plugin to its code and its checked parameters."""
