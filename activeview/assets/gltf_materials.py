"""The properties of a glTF material that decide its color and opacity, parsed without textures."""

import math
from typing import NamedTuple

import numpy as np

from activeview.assets.mesh import WHITE

DIELECTRIC_REFLECTANCE = 0.04
LAYER_NAMES = ("base", "emission", "specular", "sheen", "transmission")  # by importance
_MAX_HIGHLIGHT_REFLECTANCE = 0.16  # about diamond's; more reflectance is drawn as a metal's color
_SHEEN_ALBEDO = 0.35  # the fraction of a sheen's color that is added, at roughness 1
_MIN_VOLUME_TRANSMITTANCE = 0.1


class TextureUsage(NamedTuple):
    """A texture, and the attribute and KHR_texture_transform that give its coordinates."""

    texture_index: int
    attribute: str
    offset: tuple[float, ...]
    scale: tuple[float, ...]
    rotation: float

    def is_aligned_with(self, other: "TextureUsage") -> bool:
        """Return whether both textures have the same coordinates."""
        return self._replace(texture_index=other.texture_index) == other

    def transform_uvs(self, uvs: np.ndarray) -> np.ndarray:
        """Transform (N, 2) coordinates, and convert from glTF's downward v to an upward v."""
        cosine = math.cos(self.rotation)
        sine = math.sin(self.rotation)
        linear = np.array([[cosine, sine], [sine, -cosine]]) * self.scale
        return uvs @ linear.T + (self.offset[0], 1 - self.offset[1])


class Layer(NamedTuple):
    """A material property: a linear RGB factor, multiplied by a texture if there is one."""

    factor: tuple[float, ...] = (0.0, 0.0, 0.0)
    texture: TextureUsage | None = None


class GltfMaterial(NamedTuple):
    """A hashable material, so that equal materials are baked once."""

    base: Layer
    emission: Layer
    specular: Layer  # reflectance at normal incidence, drawn as a metal's color
    sheen: Layer
    transmission: Layer
    volume_color: tuple[float, ...]  # multiplies `base` where light is transmitted
    alpha: float
    alpha_mode: str
    alpha_cutoff: float  # 0 unless `alpha_mode` is MASK
    roughness: float
    double_sided: bool

    @property
    def layers(self) -> dict[str, Layer]:
        """The layers by name, in order of importance."""
        return {name: getattr(self, name) for name in LAYER_NAMES}

    @property
    def has_extra_color(self) -> bool:
        """Whether anything but `base` contributes to the color."""
        is_tinted = any(self.transmission.factor) and self.volume_color != WHITE
        return is_tinted or any(self.emission.factor + self.specular.factor + self.sheen.factor)

    def list_textures(self) -> list[TextureUsage]:
        """Return the textures in order of importance."""
        return [layer.texture for layer in self.layers.values() if layer.texture]


def parse_material(entry: dict) -> GltfMaterial:
    """Parse an element of a document's `materials`."""
    extensions = entry.get("extensions", {})
    pbr = extensions.get("KHR_materials_pbrSpecularGlossiness")
    if pbr is None:
        pbr = entry.get("pbrMetallicRoughness", {})
        base_name = "baseColor"
        roughness = pbr.get("roughnessFactor", 1)
    else:
        base_name = "diffuse"
        roughness = 1 - pbr.get("glossinessFactor", 1)
    base_factor = np.clip(pbr.get(f"{base_name}Factor", [1.0] * 4), 0, 1).tolist()
    base = _parse_layer(base_factor[:3], pbr.get(f"{base_name}Texture"))
    if base_name == "diffuse":
        specular = _parse_specular(pbr, base)
    else:
        specular = _parse_specular_extension(extensions.get("KHR_materials_specular", {}))
    transmission = extensions.get("KHR_materials_transmission", {})
    alpha_mode = entry.get("alphaMode", "OPAQUE")
    return GltfMaterial(
        base=base,
        emission=_parse_emission(entry),
        specular=specular,
        transmission=_parse_optional_layer(
            [transmission.get("transmissionFactor", 0)] * 3, transmission.get("transmissionTexture")
        ),
        sheen=_parse_sheen(extensions.get("KHR_materials_sheen", {})),
        volume_color=_parse_volume_color(extensions),
        alpha=base_factor[3],
        alpha_mode=alpha_mode,
        alpha_cutoff=entry.get("alphaCutoff", 0.5) if alpha_mode == "MASK" else 0,
        roughness=roughness,
        double_sided=bool(entry.get("doubleSided")),
    )


def _parse_emission(entry: dict) -> Layer:
    extensions = entry.get("extensions", {})
    if "KHR_materials_unlit" in extensions:
        return Layer()
    strength = extensions.get("KHR_materials_emissive_strength", {}).get("emissiveStrength", 1)
    factor = [strength * value for value in entry.get("emissiveFactor", [0] * 3)]
    return _parse_optional_layer(factor, entry.get("emissiveTexture"))


def _parse_specular(pbr: dict, diffuse: Layer) -> Layer:
    """Without a texture, a specular factor counts only on a black diffuse color, as in a metal.

    On other colors it is a highlight, and its default of 1 would turn the whole surface white.
    """
    texture = pbr.get("specularGlossinessTexture")
    if not texture and max(diffuse.factor) > DIELECTRIC_REFLECTANCE:
        return Layer()
    return _parse_optional_layer(pbr.get("specularFactor", [1] * 3), texture)


def _parse_specular_extension(specular: dict) -> Layer:
    color = DIELECTRIC_REFLECTANCE * np.array(specular.get("specularColorFactor", WHITE))
    reflectance = color.clip(0, 1) * specular.get("specularFactor", 1)
    if reflectance.max() <= _MAX_HIGHLIGHT_REFLECTANCE or "specularTexture" in specular:
        return Layer()
    return _parse_layer(reflectance.tolist(), specular.get("specularColorTexture"))


def _parse_sheen(sheen: dict) -> Layer:
    albedo = _SHEEN_ALBEDO * sheen.get("sheenRoughnessFactor", 0)
    factor = [albedo * value for value in sheen.get("sheenColorFactor", [0] * 3)]
    return _parse_optional_layer(factor, sheen.get("sheenColorTexture"))


def _parse_volume_color(extensions: dict) -> tuple[float, ...]:
    """Approximate the color of light that is attenuated or scattered inside a volume.

    `thicknessFactor` is the greatest thickness, which would often give black. So beyond
    `attenuationDistance`, no channel is attenuated below _MIN_VOLUME_TRANSMITTANCE.
    """
    volume = extensions.get("KHR_materials_volume", {})
    color = np.clip(volume.get("attenuationColor", WHITE), 0, 1)
    exponent = volume.get("thicknessFactor", 0) / (volume.get("attenuationDistance") or math.inf)
    if color.min() < 1:
        darkest = max(color.min(), _MIN_VOLUME_TRANSMITTANCE)
        exponent = min(exponent, math.log(_MIN_VOLUME_TRANSMITTANCE, darkest))
    color = color ** max(exponent, 0)
    scatter = extensions.get("KHR_materials_scatter", {})
    scattered_color = np.array(scatter.get("multiscatterColorFactor", WHITE))
    return tuple(color + scatter.get("scatterStrengthFactor", 0) * (scattered_color - color))


def _parse_optional_layer(factor: list[float], texture: dict | None) -> Layer:
    """Parse a layer whose texture need not be read if `factor` is zero."""
    return _parse_layer(factor, texture) if max(factor) > 0 else Layer()


def _parse_layer(factor: list[float], texture: dict | None) -> Layer:
    if not texture:
        return Layer(tuple(factor))
    transform = texture.get("extensions", {}).get("KHR_texture_transform", {})
    usage = TextureUsage(
        texture_index=texture["index"],
        attribute=f"TEXCOORD_{transform.get('texCoord', texture.get('texCoord', 0))}",
        offset=tuple(transform.get("offset", (0, 0))),
        scale=tuple(transform.get("scale", (1, 1))),
        rotation=transform.get("rotation", 0),
    )
    return Layer(tuple(factor), usage)
