"""The command line: one thin file per command, which imports its libraries only when it runs."""

import sys

import typer

from skysift.cli import calibrate, convert, demo, detect, evaluate, info, merge, split, train
from skysift.errors import SkysiftError

app = typer.Typer(
    help="Find oriented objects in huge aerial and satellite images, by not looking where nothing is.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(detect.detect)
app.command()(train.train)
app.command("eval")(evaluate.evaluate)
app.command()(calibrate.calibrate)
app.command()(info.info)
app.command()(convert.convert)
app.command()(split.split)
app.command()(merge.merge)


def main() -> None:
    try:
        app(prog_name="skysift")
    except SkysiftError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
