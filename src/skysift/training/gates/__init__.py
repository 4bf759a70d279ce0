"""Calibrating thresholds, and fitting gates to a detector."""
