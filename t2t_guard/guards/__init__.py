"""Checks on live tensors: one module per framework, none of which imports another."""
