"""Text as people type and save it: encodings, numbers, YAML, seeds and the call form."""
