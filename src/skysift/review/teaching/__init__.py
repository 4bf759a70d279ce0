"""Teach: a few minutes of the user's corrections become a model. Only the child process imports PyTorch."""

from skysift.review.teaching.process import Cancelled, obstacle, teach
from skysift.review.teaching.rounds import Round

__all__ = ["Cancelled", "Round", "obstacle", "teach"]
