"""CLIP's plain transformers, without the work that their features do not depend on."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# A config with any other key has a pooling, norm or scale that this file does not know.
_PLAIN_VISION = {"image_size", "layers", "width", "head_width", "patch_size", "mlp_ratio"}
_PLAIN_TEXT = {"context_length", "vocab_size", "width", "heads", "layers"}


def has_plain_vision(config: Mapping[str, Any]) -> bool:
    """Of an open_clip config. A ResNet's `layers` is a list."""
    vision = config["vision_cfg"]
    return vision.keys() <= _PLAIN_VISION and isinstance(vision["layers"], int)


def has_plain_text(config: Mapping[str, Any]) -> bool:
    return config["text_cfg"].keys() <= _PLAIN_TEXT and not config.get("custom_text")


def short_text_features(model: Any, tokens: Tensor) -> Tensor:
    """Attention is causal, so the padding after the last prompt's end can be cut off."""
    ends = tokens.argmax(dim=1)
    length = int(ends.max()) + 1
    states = model.token_embedding(tokens[:, :length]) + model.positional_embedding[:length]
    states = model.transformer(states, attn_mask=model.attn_mask[:length, :length])
    return model.ln_final(states[torch.arange(len(ends)), ends]) @ model.text_projection


class ClassTokenViT(nn.Module):
    """Shares the weights of open_clip's tower. Its last block serves the class token alone."""

    def __init__(self, visual: Any) -> None:
        super().__init__()
        self.patch_size = visual.conv1.kernel_size
        self.embed = _linear(visual.conv1.weight.permute(0, 2, 3, 1).flatten(1))
        self.first, self.positions = visual.class_embedding, visual.positional_embedding
        self.norm_before, self.norm_after = visual.ln_pre, visual.ln_post
        self.blocks = nn.ModuleList(map(_Block, visual.transformer.resblocks))
        self.project = _linear(visual.proj.T)

    def forward(self, pixels: Tensor) -> Tensor:
        tokens = self.embed_patches(self.extract_patches(pixels))
        for block in self.blocks:
            tokens = block(tokens, 1 if block is self.blocks[-1] else None)
        return self.project(self.norm_after(tokens[:, 0]))

    def extract_patches(self, pixels: Tensor) -> Tensor:
        """From (N, 3, H, W) to (N, patches, values), with the channel as the fastest axis."""
        height, width = self.patch_size
        patches = pixels.unfold(2, height, height).unfold(3, width, width)
        return patches.permute(0, 2, 3, 4, 5, 1).flatten(3).flatten(1, 2)

    def embed_patches(self, patches: Tensor) -> Tensor:
        """Return the first block's input (N, 1 + patches, width), the class token first."""
        tokens = self.embed(patches)
        tokens = torch.cat([self.first.expand(len(tokens), 1, -1), tokens], dim=1)
        return self.norm_before(tokens + self.positions)


class _Block(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        self.heads = block.attn.num_heads
        self.attention_norm, self.mlp_norm = block.ln_1, block.ln_2
        self.qkv = _linear(block.attn.in_proj_weight, block.attn.in_proj_bias)
        self.out_proj = block.attn.out_proj
        self.fc1, self.activation, self.fc2 = block.mlp

    def forward(self, tokens: Tensor, kept: int | None) -> Tensor:
        """(N, tokens, width) to the first `kept` of those tokens."""
        queries, keys, values = self.project_heads(tokens)
        attended = functional.scaled_dot_product_attention(queries[:, :, :kept], keys, values)
        return self.update_tokens(tokens[:, :kept], attended.transpose(1, 2).flatten(2))

    def project_heads(self, tokens: Tensor) -> Tensor:
        """Return the queries, keys and values, stacked: (3, N, heads, tokens, head width)."""
        heads = self.qkv(self.attention_norm(tokens)).unflatten(2, (3, self.heads, -1))
        return heads.permute(2, 0, 3, 1, 4)

    def update_tokens(self, tokens: Tensor, attended: Tensor) -> Tensor:
        """Add the projected attention output to `tokens`, and then the MLP's."""
        tokens = self.out_proj(attended).add_(tokens)
        return self.fc2(self.activation(self.fc1(self.mlp_norm(tokens)))).add_(tokens)


def _linear(weight: Tensor, bias: nn.Parameter | None = None) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight), bias=False, device="meta")
    layer.weight = nn.Parameter(weight)
    layer.register_parameter("bias", bias)
    return layer
