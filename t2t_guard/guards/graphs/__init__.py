"""The guards for graph libraries."""
