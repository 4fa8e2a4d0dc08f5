"""The built-in policies, one file an algorithm. They are found through entry points."""
