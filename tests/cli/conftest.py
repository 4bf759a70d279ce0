import pytest

from skysift.demo.scene import draw_scene, write_scene


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """A drawn GeoTIFF, and its labels."""
    path = tmp_path_factory.mktemp("scene") / "scène 1.tif"
    rgb, truth = draw_scene(3072, 1536, 2, seed=5)
    write_scene(rgb, path)
    return path, truth
