"""Runs a command, and turns the library's errors into exit statuses."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from bayeslimits.cli.destinations import check_destinations
from bayeslimits.cli.parser import build_parser
from bayeslimits.cli.streams import end_progress, progress, use_utf8
from bayeslimits.errors import InputError, NoAnswerError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit status.

    The status is 0 for a result, 1 if `validate` found a mismatch, 2 for bad input, and 3 if no trustworthy answer
    exists.
    """
    if arguments is None:
        # As a process of its own: collecting garbage among PyMC's imports costs a tenth of a short run,
        # and starting BLAS's threads gains nothing on matrices this small.
        gc.set_threshold(200_000, 50, 100)
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        use_utf8()
    try:
        options = build_parser().parse_args(arguments)
        options.arguments = list(sys.argv[1:] if arguments is None else arguments)
        check_destinations(options)
        module, function = options.handler.split(".")
        command = getattr(import_module(f"bayeslimits.cli.{module}"), function)
        # This brings in the process pool, which `--help` does without.
        from bayeslimits.parallel.tasks import using_cores

        with using_cores(options.workers):
            return command(options) or 0
    except (InputError, NoAnswerError) as error:
        progress(f"{'error' if isinstance(error, InputError) else 'no answer'}: {error}")
        return 2 if isinstance(error, InputError) else 3
    except UnicodeEncodeError as error:
        # Python decodes arguments, and encodes file names, by the locale.
        progress(f"error: {error.object[:80]!a} is not text in this locale; set PYTHONUTF8=1, and write it in UTF-8")
        return 2
    except KeyboardInterrupt:
        progress("interrupted")
        return 130
    except BrokenPipeError:
        # The reader has gone, as `head` does.
        return 141
    finally:
        end_progress()
        if arguments is None:
            gc.freeze()
