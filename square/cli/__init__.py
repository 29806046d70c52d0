"""The `square` command. Each command imports what it needs when it runs, so that `--help` stays quick."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, NoReturn

import typer

from square.cli import benchmarks, folders, papers, search, stages, storage, web
from square.cli.groups import HeadedCommand
from square.errors import SquareError, first_line
from square.system.progress import log, printable

app = typer.Typer(
    help='Find the picture that you mean by "like this one, but...".',
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


for command in (
    folders.demo,
    folders.download,
    folders.index,
    search.search,
    web.serve,
    stages.caption,
    stages.retrieve,
    stages.rerank,
    stages.evaluate,
    benchmarks.export,
    web.report,
    papers.compare,
    papers.figure,
    papers.experiment,
    benchmarks.check,
    storage.cache,
):
    app.command(cls=HeadedCommand)(command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"square {version('square-cir')}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version and exit.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    pass


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # A server's log may be on a disk that is full.
            if record.exc_info and record.exc_info[1]:
                _print_user_traceback(record.exc_info[1])
            print(printable(record.getMessage()), file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    log.handlers, log.propagate = [_Notes()], False
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        code = app(words or ["--help"], prog_name="square", standalone_mode=False)
        sys.stdout.flush()
    except SquareError as error:
        _fail(str(error))
    except typer.TyperException as error:
        _fail(f"{' '.join(error.format_message().split()).rstrip('.')} (see --help)", 2)
    except (KeyboardInterrupt, typer.Abort):
        code = 130
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 0
    except Exception as error:
        if (message := _explain(error)) is None:
            raise
        _fail(message)
    if code == 130:
        _fail("interrupted; the same command goes on from here", 130)
    sys.exit(code or 0)


def _explain(error: Exception) -> str | None:
    """One line for an error that is no bug of square's."""
    import sqlite3

    if _print_user_traceback(error):
        return f"your code raised {type(error).__name__}; its traceback is above"
    if isinstance(error, OSError):
        reason = error.strerror or first_line(error)
        return f"{reason}: {error.filename}" if error.filename else reason
    if isinstance(error, sqlite3.Error):
        return f"cannot use the cache: {first_line(error)}"
    return first_line(error) if isinstance(error, ModuleNotFoundError) else None


def _print_user_traceback(error: BaseException) -> bool:
    from square.user_code import user_traceback

    text = user_traceback(error)
    print(text, end="", file=sys.stderr)
    return bool(text)


def _fail(message: str, code: int = 1) -> NoReturn:
    print(f"square: {printable(message)}", file=sys.stderr)
    sys.exit(code)
