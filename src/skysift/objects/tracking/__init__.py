"""Tracking objects through a video, on the ground rather than in the frame."""
