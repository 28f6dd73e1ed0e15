"""What each feature is, and what it is held to. No other code interprets a feature's name."""
