"""The bandit: instances, what a policy is told, and the contract that it keeps."""
