"""What the networks and the scan must agree on: cell sizes in scene pixels, and colours. Needs no PyTorch."""

MEAN = (123.675, 116.28, 103.53)
STD = (58.395, 57.12, 57.375)
"""ImageNet's, per band."""
STRIDE = 32
"""The backbone's coarsest stride. Images are padded to a multiple of it."""
OAN_CELL = 64
SCOUT_CELL = 32
SCOUT_SHRINK = 2
"""The scout sees the scene at this many times less resolution."""
KNOWN_STRIDE = 8
"""The cells in which training records where the lack of a label means the lack of an object."""
