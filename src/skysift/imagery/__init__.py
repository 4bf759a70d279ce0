"""Reading imagery by window as 8-bit RGB, and placing its pixels on the map."""

from skysift.imagery.inputs import IMAGE_SUFFIXES, find_images
from skysift.imagery.layer import Pixels
from skysift.imagery.raster import Raster, image_size, open_raster, read_scene

__all__ = ["IMAGE_SUFFIXES", "Pixels", "Raster", "find_images", "image_size", "open_raster", "read_scene"]
