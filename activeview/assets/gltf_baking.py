"""Bake a glTF material's layers into the one color, opacity and texture of a `Material`."""

from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from activeview.assets.gltf_document import GltfDocument
from activeview.assets.gltf_materials import (
    DIELECTRIC_REFLECTANCE,
    GltfMaterial,
    Layer,
    TextureUsage,
)
from activeview.assets.gltf_textures import TextureReader
from activeview.assets.mesh import WHITE, Material
from activeview.assets.textures import linear_to_srgb, srgb_to_linear

# Refraction is not drawn, so clear glass keeps enough opacity to be seen.
_CLEAR_GLASS_OPACITY = 0.3
_BYTE_TO_FRACTION = np.linspace(0, 1, 256, dtype=np.float32)
_BYTE_TO_LINEAR = srgb_to_linear(_BYTE_TO_FRACTION)


class BakedMaterial(NamedTuple):
    """A material, and the texture whose coordinates and sampler apply to its texels."""

    material: Material
    usage: TextureUsage | None


def combine_colors(material: GltfMaterial, **values: np.ndarray) -> np.ndarray:
    """Return the linear color in [0, 1] that approximates a material's layers.

    Args:
        values: Broadcastable (..., 3) linear values by layer name. The default is a layer's factor.
    """
    factors = {name: np.array(layer.factor, np.float32) for name, layer in material.layers.items()}
    values = factors | values
    tint = 1 + values["transmission"] * (np.array(material.volume_color, np.float32) - 1)
    metal = (values["specular"] - DIELECTRIC_REFLECTANCE).clip(0) / (1 - DIELECTRIC_REFLECTANCE)
    diffuse = values["base"] * (tint * (1 - _get_max_channel(metal)))
    color = diffuse + (metal + values["sheen"] + values["emission"])
    # Scaling keeps the hue of a bright emission, which clipping would turn white.
    return (color / np.maximum(_get_max_channel(color), 1)).clip(0)


def _get_max_channel(color: np.ndarray) -> np.ndarray:
    """Equal to `color.max(-1, keepdims=True)`, which is several times slower."""
    return np.maximum(np.maximum(color[..., :1], color[..., 1:2]), color[..., 2:])


class MaterialBaker:
    """Bakes each distinct material once."""

    def __init__(self, document: GltfDocument) -> None:
        self._source = document.source
        self.textures = TextureReader(document)
        self.bake = cache(self._bake)

    def _bake(self, material: GltfMaterial, attributes: frozenset[str]) -> BakedMaterial:
        """Bake `material` for a primitive that has the named vertex attributes."""
        min_alpha = None
        if material.alpha_mode != "BLEND":
            min_alpha = material.alpha_cutoff / max(material.alpha, 1e-6)
        images = {}
        for name, layer in material.layers.items():
            if layer.texture is None:
                continue
            is_base = name == "base"
            texels = self.textures.decode(
                layer.texture.texture_index, min_alpha if is_base else 0, not is_base
            )
            is_usable = texels is not None and layer.texture.attribute in attributes
            if texels is not None and is_usable and (is_base or texels[..., :3].any()):
                images[name] = texels
            else:
                # Without its texture, any other layer's factor would cover the whole surface.
                replacement: dict = {name: Layer(layer.factor) if is_base else Layer()}
                material = material._replace(**replacement)
        if material.has_extra_color or material.transmission.texture:
            self._source.mark_corrected()
        usage = next(iter(material.list_textures()), None)
        return BakedMaterial(self._combine_layers(material, images), usage)

    def _combine_layers(self, material: GltfMaterial, images: dict[str, np.ndarray]) -> Material:
        """Combine a material's layers, given the RGBA texels of each that has a texture."""
        color = np.array(material.base.factor)
        opacity = material.alpha
        if material.alpha_mode != "BLEND":
            opacity = float(material.alpha >= material.alpha_cutoff)
        if "transmission" not in images:
            opacity *= _get_glass_opacity(material.transmission.factor[0])
        texels = images.get("base")
        if images and (material.has_extra_color or "transmission" in images):
            texels, values = _sample_layers(material, images)
            self._source.hold(texels.nbytes)
            if material.has_extra_color:
                texels[..., :3] = np.rint(linear_to_srgb(combine_colors(material, **values)) * 255)
                color = np.array(WHITE)
            if "transmission" in images:
                glass_opacity = _get_glass_opacity(values["transmission"][..., 0].clip(0, 1))
                texels[..., 3] = np.rint(texels[..., 3] * glass_opacity)
        elif material.has_extra_color:
            color = combine_colors(material).astype(np.float64)
        return Material(tuple(linear_to_srgb(color)), opacity, material.roughness, texels)


def _sample_layers(
    material: GltfMaterial, images: dict[str, np.ndarray]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return a copy of the base texels and each textured layer's linear values, at one size.

    A texture whose coordinates differ from the first texture's contributes its mean.
    """
    usages = dict(zip(images, material.list_textures(), strict=True))
    first_usage = next(iter(usages.values()))
    aligned_names = [name for name, usage in usages.items() if usage.is_aligned_with(first_usage)]
    height, width = np.max([images[name].shape[:2] for name in aligned_names], axis=0).tolist()
    texels = np.full((height, width, 4), 255, np.uint8)
    values = {}
    for name, image in images.items():
        rgb = image[..., :3]
        if name in aligned_names:
            rgb = _resize_channels(rgb, width, height)
        if name == "base":
            texels[..., :3] = rgb
            texels[..., 3] = _resize_channels(image[..., 3], width, height)
        # Transmission is stored linearly, in the red channel.
        linear = _BYTE_TO_FRACTION[rgb[..., :1]] if name == "transmission" else _BYTE_TO_LINEAR[rgb]
        if name not in aligned_names:
            linear = linear.mean(axis=(0, 1), dtype=np.float64).astype(np.float32)
        values[name] = linear * np.array(material.layers[name].factor, np.float32)
    return texels, values


def _get_glass_opacity[Value: (float, np.ndarray)](transmittance: Value) -> Value:
    return 1 - (1 - _CLEAR_GLASS_OPACITY) * transmittance


def _resize_channels(channels: np.ndarray, width: int, height: int) -> np.ndarray:
    if channels.shape[:2] == (height, width):
        return channels
    return np.asarray(Image.fromarray(channels).resize((width, height), Image.Resampling.BILINEAR))
