"""Drawn scenes, for the demo and for tests. They are no evidence of accuracy."""
