"""Scoring detections against labels: matching, average precision, and what a gate loses."""
