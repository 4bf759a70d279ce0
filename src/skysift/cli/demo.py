"""skysift demo"""

from pathlib import Path
from typing import Annotated

import typer

from skysift.cli import options
from skysift.cli.detect import detect

WIDTH, HEIGHT, SITES = 9216, 6144, 7


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write in.")] = Path(
        "skysift-demo"
    ),
    overwrite: options.Overwrite = False,
) -> None:
    """Draw a large, sparse scene, and scan it with the shipped model."""
    from skysift.demo.scene import draw_scene, is_drawn, write_scene
    from skysift.files import Guard, check_writable

    check_writable(output, folder=True)
    Guard(overwrite=overwrite).check(scene := output / "drawn-scene.tif", is_drawn)
    rgb, truth = draw_scene(WIDTH, HEIGHT, SITES, seed=0)
    write_scene(rgb, scene)
    del rgb
    typer.echo(f"Drew {scene}: {WIDTH} x {HEIGHT} px with {len(truth.names)} objects.")
    typer.echo("It is drawn, not real imagery, so it shows how a scan works and says nothing about accuracy.")
    detect(
        [str(scene)],
        [output / "drawn-scene-found.geojson", output / "drawn-scene-found.jpg"],
        device="cpu",
        overwrite=overwrite,
    )
