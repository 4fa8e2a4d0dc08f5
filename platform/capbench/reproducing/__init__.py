"""From what is stored back to trials: a folder that reproduces a board, and the replay of one."""
