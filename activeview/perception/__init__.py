"""Encoders, prompts and the feature cache."""

from activeview.perception.encoders import Encoder, load_encoder

__all__ = ["Encoder", "load_encoder"]
