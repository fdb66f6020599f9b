"""The `fehu` command: see docs/command-line.md."""

import argparse
import contextlib
import inspect
import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from fehu_py import __version__
from fehu_py._core.errors import FehuError, describe_exception, printable, without_tokens
from fehu_py.cli import commands
from fehu_py.cli.output import Outcome
from fehu_py.testing import check_env

__all__ = ["main"]

_BAD_CALL = 2
_INTERRUPTED = 130

_EPILOG = """\
A source is one of:
  spec.json        a spec file, or - for standard input
  run/             a folder of recorded episodes
  module:name      a space, an environment, or a function or class that makes one
  gym:CartPole-v1  an environment that Gymnasium registers
  ws://host:port/  a served environment, by the URL that `fehu serve` prints

Exit status: 0 if all is well, 1 for a difference or a finding, 2 for a bad call or file.
"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, or else the process's. Return its exit status."""
    arguments = _parser().parse_args(argv)
    try:
        # What a user's module prints must not end up in the JSON that a script reads.
        with contextlib.redirect_stdout(sys.stderr):
            outcome: Outcome = arguments.run(arguments)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except (Exception, SystemExit) as error:  # Left alone, these would exit with 1, or even 0.
        cause = str(error) if isinstance(error, FehuError) else describe_exception(error)
        print(_complaint(cause), file=sys.stderr)
        return _BAD_CALL
    return _print(outcome) if outcome.text else 0


def _complaint(cause: str) -> str:
    """Return an error's one line. It may quote a URL from the call, but never its token."""
    return f"fehu: {printable(without_tokens(cause))}"


def _print(outcome: Outcome) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        print("\n".join(map(printable, outcome.text.split("\n"))), flush=True)
    except OSError as error:
        # Python flushes once more on its way out, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # That one is a reader such as `head`.
            print(f"fehu: cannot write the output: {error.strerror}", file=sys.stderr)
            return _BAD_CALL
    return 0 if outcome.is_well else 1


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_BAD_CALL, f"{_complaint(message)} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="fehu",
        description="Show and compare spaces, and check, serve and replay environments.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"fehu {__version__}")
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)

    def add(
        run: Callable[[argparse.Namespace], Outcome], summary: str, *sources: str
    ) -> argparse.ArgumentParser:
        command = subparsers.add_parser(
            run.__name__,
            help=summary,
            description=f"{summary.capitalize()}.",
            epilog=_EPILOG,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        for source in sources:
            command.add_argument(source, metavar=source.upper(), help="a source, as listed below")
        # With no default of its own, it keeps a --json that came before the command.
        command.add_argument(
            "--json", action="store_true", default=argparse.SUPPRESS, help="print JSON, for scripts"
        )
        if len(sources) == 1:
            command.add_argument(
                "--arg",
                action="append",
                default=[],
                metavar="NAME=VALUE",
                help="an argument for the source's constructor, as in size=8; may be repeated",
            )
        command.set_defaults(run=run)
        return command

    add(commands.show, "print a space, or both of an environment, as a tree", "source")
    add(commands.diff, "list the differences between two sources", "old", "new")
    _add_check_options(add(commands.check, "drive an environment, and list its faults", "source"))
    _add_serve_options(add(commands.serve, "give each client an environment of its own", "source"))
    replay = add(commands.replay, "play recorded episodes again, up to the first change", "source")
    replay.add_argument("folder", metavar="FOLDER", help="a folder of recorded episodes")
    return parser


def _add_check_options(check: argparse.ArgumentParser) -> None:
    for option, meaning in [
        ("--seed", "the seed of the first episode"),
        ("--episodes", "how many random episodes follow those of the edge actions"),
        ("--max-steps", "the step at which an episode is cut off"),
    ]:
        default = inspect.signature(check_env).parameters[option[2:].replace("-", "_")].default
        check.add_argument(
            option, type=int, default=default, metavar="N", help=f"{meaning} (default: {default})"
        )
    check.add_argument("--traceback", action="store_true", help="print where each crash happened")


def _add_serve_options(serve: argparse.ArgumentParser) -> None:
    add = serve.add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add("--port", type=int, default=0, metavar="N", help="the port (default: any free one)")
    add("--certificate", metavar="FILE", help="a PEM certificate, to encrypt the connections")
    add("--key", metavar="FILE", help="its private key, if that is in another file")
    add("--insecure", action="store_true", help="listen beyond loopback with no encryption")
    add(
        "--max-clients",
        type=int,
        default=64,
        metavar="N",
        help="the most environments at one time (default: %(default)s)",
    )
    add(
        "--expose",
        action="append",
        default=[],
        metavar="NAME",
        help="an attribute that clients may read; may be repeated",
    )
    add("--debug", action="store_true", help="send clients tracebacks, which show the source")
