"""The report as one HTML file, which runs no script and makes no request."""
