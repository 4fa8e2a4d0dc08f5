"""Results in MLflow, and the leaderboards, plots and reports made from them. All private."""
