"""Cache-first loading from the Hugging Face Hub, for open_clip, timm and transformers."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from huggingface_hub import constants

# In seconds. A larger HF_HUB_ETAG_TIMEOUT can overflow the socket layer's 32-bit milliseconds.
MAX_ETAG_TIMEOUT = 24 * 60 * 60
# A placeholder vocabulary has the special tokens and at most a few others.
_MIN_REGULAR_TOKEN_COUNT = 8

_settings_lock = threading.RLock()


def load_cache_first[Model](load_model: Callable[[], Model]) -> Model:
    """Call `load_model` in the hub's offline mode and, only if that fails, again online.

    A cached model therefore makes no network request. open_clip and timm have no
    `local_files_only` parameter, so the mode is set for the whole process during the call.
    """
    # The libraries report a cache miss with unrelated exception types. Other errors recur below.
    with suppress(Exception), _override_hub_settings(offline=True):
        return load_model()
    with _override_hub_settings(offline=False):
        return load_model()


def check_tokenizer_vocabulary(tokenizer: Any) -> None:
    """Raise FileNotFoundError if a transformers tokenizer was built without its vocabulary file.

    transformers substitutes a placeholder vocabulary that maps all text to the unknown token, so
    an incomplete download would otherwise pass for a cache hit.
    """
    regular_token_count = len(tokenizer) - len(tokenizer.get_added_vocab())
    if regular_token_count < _MIN_REGULAR_TOKEN_COUNT:
        raise FileNotFoundError(f"the tokenizer of {tokenizer.name_or_path} has no vocabulary file")


@contextmanager
def _override_hub_settings(offline: bool) -> Iterator[None]:
    """Limit the metadata timeout, and go offline if `offline` or HF_HUB_OFFLINE is set."""
    with _settings_lock:
        user_offline = constants.HF_HUB_OFFLINE
        user_timeout = constants.HF_HUB_ETAG_TIMEOUT
        constants.HF_HUB_OFFLINE = offline or user_offline
        constants.HF_HUB_ETAG_TIMEOUT = min(user_timeout, MAX_ETAG_TIMEOUT)
        try:
            yield
        finally:
            constants.HF_HUB_OFFLINE = user_offline
            constants.HF_HUB_ETAG_TIMEOUT = user_timeout
