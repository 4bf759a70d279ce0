"""From sightings to objects: merging overlapping images, tracking through video, and comparing dates."""
