"""One JSON object a line, plain or gzipped."""
