"""Pictures and their boxes on common ground, for merging and for comparing."""
