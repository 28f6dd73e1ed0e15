"""Stage 4: shows a report."""
