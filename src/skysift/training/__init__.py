"""Training: sampling, augmentation, the loop, calibration and export. Calibration alone needs no PyTorch."""
