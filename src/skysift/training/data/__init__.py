"""From datasets to training batches: decoding, sampling and augmentation."""
