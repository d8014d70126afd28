"""Turns a user's mistake into one line on standard error and a non-zero exit."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from pydantic import ValidationError

from wherry.errors import WherryError, explain


def fail(message: str) -> NoReturn:
    print(f"wherry: {' '.join(message.split())}", file=sys.stderr)
    raise SystemExit(1)


@contextmanager
def one_line_errors() -> Iterator[None]:
    try:
        yield
    except WherryError as error:
        fail(error.message)
    except ValidationError as error:
        if error.title.endswith("Settings"):
            fail(
                "; ".join(f"WHERRY_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
            )
        fail(explain(error))
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
