"""Reading imagery by window as 8-bit RGB, and placing its pixels on the map.

A decoder gives stored samples. Readers over it paint them as RGB, keep the chunks that neighbouring windows
share, hide a nodata collar, turn the picture upright and resample it.
"""

from skysift.imagery.description import describe_raster
from skysift.imagery.formats import IMAGE_SUFFIXES, is_image
from skysift.imagery.inputs import Inputs, find_images, find_inputs
from skysift.imagery.opening import check_raster, image_size, open_raster, read_scene
from skysift.imagery.pixels import Pixels
from skysift.imagery.raster import Raster

__all__ = [
    "IMAGE_SUFFIXES",
    "Inputs",
    "Pixels",
    "Raster",
    "check_raster",
    "describe_raster",
    "find_images",
    "find_inputs",
    "image_size",
    "is_image",
    "open_raster",
    "read_scene",
]
