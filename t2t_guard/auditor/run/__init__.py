"""Stage 2: scans the shards, in threads or on a cluster."""
