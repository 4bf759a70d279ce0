"""The scan pipeline: blocks, gates, regions, the audit and stitching."""
