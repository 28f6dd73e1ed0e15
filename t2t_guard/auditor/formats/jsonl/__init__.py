"""JSON rows: one a line, or all in one array; plain, or under gzip or Zstandard."""
