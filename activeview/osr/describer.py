"""A multimodal chat model from transformers, answering a batch of questions at a time."""

import inspect
import os
import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from PIL import Image

from activeview.errors import SettingError, import_extra
from activeview.hub import check_tokenizer_vocabulary, load_cache_first
from activeview.osr.downloads import fetching
from activeview.osr.questions import DEFAULT_MODEL, ModelSettings, Question
from activeview.perception.devices import choose_device
from activeview.perception.tower import DTYPES, select_float_precision

# Small models repeat themselves under greedy decoding, and ramble at a temperature of 1.
TEMPERATURE, TOP_K = 0.7, 20


class Describer:
    def __init__(self, settings: ModelSettings) -> None:
        name, device = os.path.expanduser(settings.model), choose_device(settings.device)
        precision = settings.precision
        if precision == "auto" and device.type == "cpu":
            precision = select_float_precision(device)
        # A GPU takes the weights' own precision, as some models overflow in fp16.
        dtype = DTYPES.get(precision, "auto")
        transformers = import_extra("transformers", "osr")

        def load_model_and_processor() -> tuple[Any, Any]:
            model = transformers.AutoModelForImageTextToText.from_pretrained(
                name, dtype=dtype, trust_remote_code=False
            )
            processor = transformers.AutoProcessor.from_pretrained(name, trust_remote_code=False)
            if not processor.chat_template:
                raise SettingError(f"{name} is no chat model: name one such as {DEFAULT_MODEL}")
            check_tokenizer_vocabulary(processor.tokenizer)
            return model, processor

        with fetching(
            f"the multimodal model {name}", ", or name an image-text-to-text model's folder"
        ):
            self._model, self._processor = load_cache_first(load_model_and_processor)
        self._model.to(device)
        self._processor.tokenizer.padding_side = "left"
        images = self._processor.image_processor
        if hasattr(images, "max_image_size") and hasattr(images, "do_image_splitting"):
            # SmolVLM would blow each picture up and cut it into 17 tiles.
            images.do_image_splitting, images.size = (
                False,
                type(images.size)(**images.max_image_size),
            )

    def looking_at(self, images: list[Image.Image]) -> Callable[[Sequence[Question]], list[str]]:
        """A function that answers one question about each image, or any number without images.

        However often it is called, the images go through the vision tower once.
        """
        return partial(self._answer, images, {})

    @torch.inference_mode()
    def _answer(
        self, images: list[Image.Image], seen: dict[str, Any], questions: Sequence[Question]
    ) -> list[str]:
        model, tokenizer = self._model, self._processor.tokenizer
        prompts = [self._prompt(question, bool(images)) for question in questions]
        inputs = self._processor(
            text=prompts,
            images=[[image] for image in images] or None,
            padding=True,
            add_special_tokens=not prompts[0].startswith(tokenizer.bos_token or "\0"),
            return_tensors="pt",
        ).to(model.device, model.dtype)
        if images and "mm_encoder_outputs" in inspect.signature(model.forward).parameters:
            encode = model.base_model.get_image_features
            if not seen:
                wanted = inspect.signature(encode).parameters.keys() & inputs.keys()
                seen["image"] = encode(**{key: inputs[key] for key in wanted}, return_dict=True)
            inputs = {key: value for key, value in inputs.items() if "pixel" not in key}
            inputs["mm_encoder_outputs"] = dict(seen)
        tokens = model.generate(
            **inputs,
            max_new_tokens=max(question.max_tokens for question in questions),
            do_sample=False,
            logits_processor=[_SeededSampler([question.seed for question in questions])],
            pad_token_id=tokenizer.pad_token_id,
        )[:, inputs["input_ids"].shape[1] :]
        texts = tokenizer.batch_decode(tokens, skip_special_tokens=True)
        # An answer that ended by itself gets a last line break; one that was cut short has none.
        ends = ["\n" * (last in tokenizer.all_special_ids) for last in tokens[:, -1].tolist()]
        return [q.opening + text + end for q, text, end in zip(questions, texts, ends, strict=True)]

    def _prompt(self, question: Question, with_image: bool) -> str:
        turns = [*(question.example or ()), question.text, *filter(None, [question.opening])]
        chat: list[dict[str, Any]] = [
            {"role": ("user", "assistant")[at % 2], "content": [{"type": "text", "text": text}]}
            for at, text in enumerate(turns)
        ]
        if with_image:
            chat[2 if question.example else 0]["content"].insert(0, {"type": "image"})
        started = bool(question.opening)
        return self._processor.apply_chat_template(
            chat, add_generation_prompt=not started, continue_final_message=started
        )


class _SeededSampler:
    """Gives each answer a random stream of its own, whatever else is in its batch."""

    def __init__(self, seeds: Sequence[str | None]) -> None:
        self._streams = [None if seed is None else random.Random(seed) for seed in seeds]

    def __call__(self, tokens: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        best, candidates = scores.topk(TOP_K)
        draws = scores.new_tensor([[stream.random() if stream else 0] for stream in self._streams])
        passed = (best / TEMPERATURE).softmax(-1).cumsum(-1) < draws
        chosen = candidates.gather(1, passed.sum(-1, keepdim=True).clamp(max=TOP_K - 1))
        return scores.scatter_(1, chosen, torch.finfo(scores.dtype).max)
