"""What an audit counts and reports."""
