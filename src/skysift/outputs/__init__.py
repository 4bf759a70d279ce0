"""One file per result format."""
