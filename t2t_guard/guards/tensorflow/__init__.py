"""The guards for TensorFlow graphs."""
