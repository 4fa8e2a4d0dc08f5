"""`capbench tune`: search each policy's ranges, then run the scenario with the winners.

It may import `runs` and all below.
"""
