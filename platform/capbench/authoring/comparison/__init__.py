"""Playing each call of a kernel twice, compiled and as plain Python, to find where they differ."""
