"""What stayed, arrived and left between two dates. It starts in `stage`."""
