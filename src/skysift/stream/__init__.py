"""One stream for images and video: sources, the scan, stages and sinks."""
