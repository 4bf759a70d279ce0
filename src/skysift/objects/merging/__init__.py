"""One row for each object, across overlapping tiles and the photos of a flight. It starts in `stage`."""
