"""Sentence embeddings, from a sentence-transformers model that pools by the mean."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from activeview.errors import import_extra
from activeview.hub import check_tokenizer_vocabulary, load_cache_first
from activeview.osr.downloads import fetching

DEFAULT_SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_BATCH = 256


def embed_sentences(texts: Sequence[str], name: str = DEFAULT_SENTENCE_ENCODER) -> np.ndarray:
    """float32 (texts, dim), at unit length. On the CPU, so that clusters are alike everywhere."""
    import torch

    transformers, source = import_extra("transformers", "osr"), os.path.expanduser(name)

    def load_model_and_tokenizer() -> tuple[Any, Any]:
        model = transformers.AutoModel.from_pretrained(
            source, dtype=torch.float32, trust_remote_code=False
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        check_tokenizer_vocabulary(tokenizer)
        return model, tokenizer

    with fetching(f"the sentence encoder {name}", ", or name its folder"):
        model, tokenizer = load_cache_first(load_model_and_tokenizer)
    sums = []
    for first in range(0, len(texts), _BATCH):
        batch = list(texts[first : first + _BATCH])
        tokens = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
        with torch.inference_mode():
            states = model(**tokens).last_hidden_state
        sums.append((states * tokens["attention_mask"][..., None]).sum(1))
    return torch.nn.functional.normalize(torch.cat(sums)).numpy()
