"""The guard for Keras models."""
