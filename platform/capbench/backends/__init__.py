"""Running trials in batches, in this process or on Ray."""
