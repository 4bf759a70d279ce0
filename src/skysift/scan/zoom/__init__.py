"""Looking at each class at the size that the detector finds it best."""
