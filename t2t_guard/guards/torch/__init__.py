"""The guards for PyTorch models."""
