"""Options of the commands that read labels. Their values go to the Python functions as they are."""

from typing import Annotated

import typer

ClassField = Annotated[
    str | None, typer.Option(metavar="NAME", help="The attribute that holds the class, in a GIS layer.")
]
Rename = Annotated[
    str | None,
    typer.Option(metavar="OLD=NEW,...", help="Read classes under other names, such as car=small-vehicle."),
]
