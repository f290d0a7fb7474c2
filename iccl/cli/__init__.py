"""The `iccl` command. Each subcommand imports torch only once it runs, so help is instant."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence

import iccl
from iccl.cli import claims, sweep, train


def parser() -> argparse.ArgumentParser:
    """The parser of every subcommand."""
    top = argparse.ArgumentParser(
        prog="iccl", description="In-context classification of Gaussian mixtures."
    )
    top.add_argument("--version", action="version", version=f"iccl {iccl.__version__}")
    commands = top.add_subparsers(title="commands", dest="command", required=True)
    for command in (train, claims, sweep):
        command.add_to(commands)
    return top


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand. The status is 0, 1 for a bad result, 2 for bad input or 130 for Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe may have no Λ
        sys.stdout.reconfigure(errors="replace")
    options = parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(
                f"warning: {message}", file=sys.stderr
            )
            return int(options.run(options))
    except BrokenPipeError:
        return 141
    except (ValueError, TypeError, OSError) as error:
        print(f"iccl {options.command}: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
