"""Turns a file's bytes into counts and located faults. Holds no prose."""
