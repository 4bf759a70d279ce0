"""Training: sampling, augmentation, the loop, calibration and export. Calibration alone needs no PyTorch."""

import os

# Huge pages for large tensors, on Linux: a CPU otherwise spends a sixth of each step on page faults. PyTorch
# reads this when it makes its first tensor.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
