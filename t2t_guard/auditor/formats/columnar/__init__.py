"""What the stores that yield columns of ids share."""
