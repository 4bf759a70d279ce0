"""The command line: one thin file per command, which imports its libraries only when it runs."""

import gc
import io
import signal
import sys
from typing import Annotated, NoReturn

import typer

from skysift.cli import (
    calibrate,
    compare,
    convert,
    demo,
    detect,
    evaluate,
    export,
    importing,
    info,
    merge,
    review,
    split,
    train,
)
from skysift.errors import SkysiftError
from skysift.version import VERSION

YOUNG_OBJECTS = 50_000
"""Between collections. At Python's usual 700, importing the libraries walks all their objects many times."""

app = typer.Typer(
    help="Find oriented objects in huge aerial and satellite images, by not looking where nothing is.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(detect.detect)
app.command()(compare.compare)
app.command()(review.review)
app.command()(train.train)
app.command("eval")(evaluate.evaluate)
app.command()(calibrate.calibrate)
app.command("import")(importing.import_checkpoint)
app.command()(export.export)
app.command()(info.info)
app.command()(convert.convert)
app.command()(split.split)
app.command()(merge.merge)


@app.callback(invoke_without_command=True)
def _version(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    if version:
        typer.echo(f"skysift {VERSION}")
        raise typer.Exit


class Terminated(KeyboardInterrupt):
    """SIGTERM ends a command as Ctrl-C does: with its journal saved and its scratch files gone."""

    status = 128 + signal.SIGTERM


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name need not fit the console's encoding.
    signal.signal(signal.SIGTERM, _terminate)
    gc.set_threshold(YOUNG_OBJECTS)
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name="skysift", standalone_mode=False)
    except SkysiftError as error:
        _fail(str(error), 1)
    except typer.TyperException as error:
        _fail(error.format_message(), 2)
    if "torch" not in sys.modules:  # Its Triton would list each frozen object as a leak.
        gc.freeze()  # Or Python would walk every object once more on its way out.
    sys.exit(status or 0)


def _terminate(*_: object) -> NoReturn:
    raise Terminated


def _fail(message: str, status: int) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    sys.exit(status)
