"""Speed, memory and accuracy, measured together. Run `python -m benchmarks --help`."""
