"""Stage 3: turns scans into a report."""
