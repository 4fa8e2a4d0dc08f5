"""Writing results to MLflow and reading them back."""
