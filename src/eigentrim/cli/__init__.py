"""The command line: arguments, progress and tables. Commands import the library when they run."""

import io
import logging
import os
import signal
import sys
import warnings
from typing import Annotated

import typer

from eigentrim.cli import compressing, groups, operating, querying, serving, sweeping, upkeep
from eigentrim.errors import EigentrimError, EigentrimWarning, InputError

app = typer.Typer(
    help="Shrink the embeddings in a Qdrant or FAISS collection and keep its search quality.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # its tracebacks would print local variables, keys among them
)
for command in (
    querying.demo,
    compressing.plan,
    sweeping.sweep,
    compressing.fit,
    compressing.migrate,
    querying.search,
    querying.evaluate,
    operating.verify,
    operating.cutover,
    operating.rollback,
    operating.finalise,
    upkeep.retune,
    upkeep.drift,
    querying.info,
    serving.serve,
):
    app.command()(groups.spread(command))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"eigentrim {version('eigentrim')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


class _Stopped(BaseException):
    """Ctrl-C, under a name that the argument parser does not swallow."""


def _stop(*_: object) -> None:
    raise _Stopped


def _say(kind: str, message: object) -> None:
    print(f"{kind}: {' '.join(str(message).split())}", file=sys.stderr)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say("read", record.getMessage())


_NOTES = _Notes()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # ids may be any text, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8")
    warnings.simplefilter("ignore")
    warnings.simplefilter("default", EigentrimWarning)
    warnings.showwarning = lambda message, *_, **__: _say("warning", message)
    logging.getLogger("eigentrim.readers").addHandler(_NOTES)
    logging.getLogger("eigentrim.readers").setLevel(logging.INFO)
    for stopping in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stopping, _stop)
    try:
        app(prog_name="eigentrim")
    except _Stopped:
        _say("stopped", "run the same command again to continue")
        sys.stderr.flush()
        os._exit(130)  # a thread may still be waiting out a retry
    except MemoryError:
        _say("error", "out of memory; free some, or use fewer queries, then run the command again")
        sys.exit(1)
    except (EigentrimError, OSError) as error:
        _say("error", error)
        sys.exit(2 if isinstance(error, InputError | NotADirectoryError | FileExistsError) else 1)
