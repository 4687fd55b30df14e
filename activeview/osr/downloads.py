"""One line for a model that cannot be had."""

from collections.abc import Iterator
from contextlib import contextmanager

from activeview.errors import ActiveViewError


@contextmanager
def fetching(what: str, or_else: str = "") -> Iterator[None]:
    try:
        yield
    except ActiveViewError:
        raise
    except Exception as error:  # each library and kind of model fails in a way of its own
        if "trust_remote_code" in str(error):
            raise ActiveViewError(
                f"{what} would run code from its repository, which activeview never does: name a "
                "model that transformers has built in"
            ) from error
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ActiveViewError(
            f"cannot load {what}: reach huggingface.co once{or_else} ({cause})"
        ) from error
