"""Reading imagery by window as 8-bit RGB, and placing its pixels on the map.

A source decodes stored samples. Layers over it paint them as RGB, keep the chunks that neighbouring windows
share, hide a nodata collar, turn the picture upright and resample it.
"""

from skysift.imagery.description import describe_raster
from skysift.imagery.inputs import IMAGE_SUFFIXES, find_images
from skysift.imagery.layer import Pixels
from skysift.imagery.opening import image_size, open_raster, read_scene
from skysift.imagery.raster import Raster

__all__ = [
    "IMAGE_SUFFIXES",
    "Pixels",
    "Raster",
    "describe_raster",
    "find_images",
    "image_size",
    "open_raster",
    "read_scene",
]
