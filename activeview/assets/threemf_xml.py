"""The elements of one 3MF model part, streamed into compact arrays."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.parsers import expat

import numpy as np

from activeview.assets.mesh import require_few_parts, require_few_triangles, require_few_vertices
from activeview.errors import MeshError

NO_PROPERTY = -1
_PATH_ATTRIBUTE = "http://schemas.microsoft.com/3dmanufacturing/production/2015/06 path"


class Component(NamedTuple):
    """An instance of an object. `path` is empty for an object of the same model part."""

    path: str
    object_id: int
    transform: np.ndarray


@dataclass
class ModelObject:
    vertices: array = field(default_factory=lambda: array("d"))  # x, y, z
    # v1, v2, v3, the property group's id, p1, p2, p3
    triangles: array = field(default_factory=lambda: array("i"))
    components: list[Component] = field(default_factory=list)


@dataclass
class PropertyGroup:
    """RGB colors in 0-255 or, if `texture_id` is set, UV coordinates."""

    texture_id: int | None = None
    values: array = field(default_factory=lambda: array("f"))


class ModelPart:
    """The objects, properties and build items of a `.model` file, by id."""

    def __init__(self, data: bytes) -> None:
        self.objects: dict[int, ModelObject] = {}
        self.property_groups: dict[int, PropertyGroup] = {}
        self.texture_paths: dict[int, str] = {}
        self.build_items: list[Component] = []
        self._object = ModelObject()
        self._group = PropertyGroup()
        self._default_group_id = NO_PROPERTY
        self._default_index = 0
        self._element_count = 0
        require_few_triangles(data.count(b"v3="))
        require_few_vertices(data.count(b"vertex "))
        parser = expat.ParserCreate(namespace_separator=" ")
        parser.StartElementHandler = self._read_element
        parser.StartDoctypeDeclHandler = _refuse_doctype
        parser.Parse(data, True)

    def _read_element(self, qualified_name: str, attributes: dict[str, str]) -> None:
        match qualified_name.rpartition(" ")[2]:
            case "vertex":
                self._object.vertices.extend([float(attributes[axis]) for axis in "xyz"])
            case "triangle":
                self._object.triangles.extend(self._read_triangle(attributes))
            case "tex2coord":
                self._group.values.extend([float(attributes["u"]), float(attributes["v"])])
            case "base" | "color":
                color = attributes.get("displaycolor") or attributes["color"]
                self._group.values.extend(list(bytes.fromhex(color[1:7])))
            case name:
                self._read_resource(name, attributes)

    def _read_triangle(self, attributes: dict[str, str]) -> Iterator[int]:
        yield from (int(attributes[name]) for name in ("v1", "v2", "v3"))
        yield int(attributes.get("pid", self._default_group_id))
        first_index = int(attributes.get("p1", self._default_index))
        yield from (int(attributes.get(name, first_index)) for name in ("p1", "p2", "p3"))

    def _read_resource(self, name: str, attributes: dict[str, str]) -> None:
        match name:
            case "object":
                self._object = ModelObject()
                self.objects[int(attributes["id"])] = self._object
                self._default_group_id = int(attributes.get("pid", NO_PROPERTY))
                self._default_index = int(attributes.get("pindex", 0))
            case "basematerials" | "colorgroup" | "texture2dgroup":
                texture_id = attributes.get("texid")
                self._group = PropertyGroup(None if texture_id is None else int(texture_id))
                self.property_groups[int(attributes["id"])] = self._group
            case "texture2d":
                self.texture_paths[int(attributes["id"])] = attributes["path"]
            case "component":
                self._object.components.append(_read_component(attributes))
            case "item":
                self.build_items.append(_read_component(attributes))
            case _:
                return
        self._element_count += 1
        require_few_parts(self._element_count)


def _read_component(attributes: dict[str, str]) -> Component:
    transform = np.eye(4)
    if "transform" in attributes:  # 4 x 3, for row vectors
        transform[:3] = np.array(attributes["transform"].split(), float).reshape(4, 3).T
    return Component(attributes.get(_PATH_ATTRIBUTE, ""), int(attributes["objectid"]), transform)


def _refuse_doctype(*_: object) -> None:
    raise MeshError("its XML has a DOCTYPE, which 3MF forbids: export it again")
