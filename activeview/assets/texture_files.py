"""Texture files that a mesh or its material library refers to."""

from pathlib import PurePosixPath, PureWindowsPath

import numpy as np

from activeview.assets.files import GAZEBO_TEXTURE_DIRECTORY, MeshSource
from activeview.assets.textures import decode_texture


class TextureLoader:
    """Finds a mesh's textures, and decodes each once."""

    def __init__(self, source: MeshSource) -> None:
        self.source = source
        self._textures: dict[PurePosixPath, np.ndarray | None] = {}

    def find(self, reference: str, beside: str, added: bool = False) -> str | None:
        """Resolve `reference` as `MeshSource.find` does, else in Gazebo's texture directory."""
        gazebo_reference = f"../{GAZEBO_TEXTURE_DIRECTORY}/{PureWindowsPath(reference).name}"
        return self.source.find(reference, beside, added) or self.source.find(
            gazebo_reference, beside, added=True
        )

    def load(self, reference: str, beside: str, added: bool = False) -> np.ndarray | None:
        """Return RGBA texels. If there are none, `reference` is added to `source.missing`."""
        key = PurePosixPath(beside).parent / reference
        if reference and key not in self._textures:
            name = self.find(reference, beside, added)
            data = None if name is None else self.source.read(name)
            self._textures[key] = decode_texture(data, self.source)
            if self._textures[key] is None:
                self.source.missing.add(reference)
        return self._textures.get(key)
