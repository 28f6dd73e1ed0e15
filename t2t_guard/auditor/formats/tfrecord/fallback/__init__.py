"""The scanner in Python: it runs where the C was not built, and is the reference that the C is tested against."""
