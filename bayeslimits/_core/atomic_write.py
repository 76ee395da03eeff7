"""Writing files so that a failure leaves the old one whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bayeslimits.errors import InputError

_NAME_BYTES = 6


def left_behind(folder: Path) -> list[Path]:
    """The scratch files in a folder. Only a process that was killed while it wrote leaves any."""
    return sorted(folder.glob(f".{'[0-9a-f]' * 2 * _NAME_BYTES}.partial*"))


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place once the block has ended well."""
    target = Path(path).resolve()
    scratch = target.with_name(f".{secrets.token_hex(_NAME_BYTES)}.partial{target.suffix}")
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"{path}: cannot write here, since it is not a regular file")
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot write the file: {error.strerror or error}") from None
    finally:
        if scratch.exists():
            scratch.unlink()
