"""The cell sizes that the networks and the scan must agree on, in scene pixels. Needs no PyTorch."""

STRIDE = 32
"""The backbone's coarsest stride. Images are padded to a multiple of it."""
OAN_CELL = 64
SCOUT_CELL = 32
SCOUT_SHRINK = 2
"""The scout sees the scene at this many times less resolution."""
