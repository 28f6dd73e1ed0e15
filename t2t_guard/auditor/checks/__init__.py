"""Checks of ids, whatever store they came from."""
