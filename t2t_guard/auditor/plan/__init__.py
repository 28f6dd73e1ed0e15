"""Stage 1: which files and features to check, and against what."""
