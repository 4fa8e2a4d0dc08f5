"""Policies for worlds that change: ours, and the baselines that engineers deploy today."""
