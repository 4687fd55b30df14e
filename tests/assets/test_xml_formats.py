"""COLLADA and 3MF files."""

import zipfile

import numpy as np
import pytest

from activeview.assets import load_mesh
from activeview.assets.datasets import load_catalogue
from activeview.errors import MeshError
from activeview.perception.loaders import load
from tests.assets.samples import (
    QUADRANTS,
    SQUARE,
    SQUARE_UVS,
    WEDGE,
    WEDGE_FACES,
    assert_same_look,
    encoded,
    hues,
    obj_text,
    picture,
    write,
)

SQUARE_FACES = [(0, 1, 2), (0, 2, 3)]
Y_UP_TO_Z_UP = np.array([(1, 0, 0), (0, 0, 1), (0, -1, 0)])
INSTANCE = """<instance_geometry url="#g"><bind_material><technique_common>
<instance_material symbol="s" target="#m"/></technique_common>
</bind_material></instance_geometry>"""
TEXTURED = '<diffuse><texture texture="sampler" texcoord="UV"/></diffuse>'
RED = "<diffuse><color>1 0 0 1</color></diffuse>"


def join_numbers(values):
    return " ".join(map(str, np.hstack(list(values)).tolist()))


def make_source(name, values, components):
    parameters = "".join(f'<param name="{component}" type="float"/>' for component in components)
    return f"""<source id="{name}"><float_array id="{name}-array" count="{np.size(values)}">
{join_numbers(values)}</float_array><technique_common><accessor source="#{name}-array"
count="{len(values)}" stride="{len(components)}">{parameters}</accessor>
</technique_common></source>"""


def make_dae(
    vertices=SQUARE,
    faces=((0, 1, 2, 3),),
    shading="<diffuse><color>0.8 0.8 0.8 1</color></diffuse>",
    asset="",
    node=INSTANCE,
    libraries="",
    image="t.png",
    colors=None,
):
    sources = make_source("p", vertices, "XYZ") + make_source("uv", SQUARE_UVS, "ST")
    inputs = '<input semantic="VERTEX" source="#v" offset="0"/>'
    if len(vertices) == 4:
        inputs += '<input semantic="TEXCOORD" source="#uv" offset="0" set="0"/>'
    if colors is not None:
        sources += make_source("c", colors, "RGB")
        inputs += '<input semantic="COLOR" source="#c" offset="0"/>'
    corner_counts = [len(face) for face in faces]
    tag = "triangles" if max(corner_counts) == 3 else "polylist"
    if tag == "polylist":
        inputs += f"<vcount>{join_numbers(corner_counts)}</vcount>"
    return f"""<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<asset>{asset}</asset>
<library_images><image id="i"><init_from>{image}</init_from></image></library_images>
<library_effects><effect id="e"><profile_COMMON>
<newparam sid="surface"><surface type="2D"><init_from>i</init_from></surface></newparam>
<newparam sid="sampler"><sampler2D><source>surface</source></sampler2D></newparam>
<technique sid="t"><lambert>{shading}</lambert></technique></profile_COMMON></effect>
</library_effects>
<library_materials><material id="m"><instance_effect url="#e"/></material></library_materials>
<library_geometries><geometry id="g"><mesh>{sources}
<vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
<{tag} count="{len(faces)}" material="s">{inputs}<p>{join_numbers(faces)}</p></{tag}>
</mesh></geometry></library_geometries>{libraries}
<library_visual_scenes><visual_scene id="scene"><node id="root">{node}</node></visual_scene>
</library_visual_scenes><scene><instance_visual_scene url="#scene"/></scene></COLLADA>"""


def make_3mf_object(vertices=SQUARE, faces=SQUARE_FACES, attributes="", group_id=None):
    """Return object 1. With `group_id`, each corner's property index is its vertex index."""
    template = '<triangle v1="{0}" v2="{1}" v3="{2}"/>'
    if group_id is not None:
        template = template.replace("/>", f' pid="{group_id}" p1="{{0}}" p2="{{1}}" p3="{{2}}"/>')
    points = "".join(f'<vertex x="{x}" y="{y}" z="{z}"/>' for x, y, z in vertices @ Y_UP_TO_Z_UP)
    triangles = "".join(template.format(*face) for face in faces)
    return f"""<object id="1" {attributes}><mesh><vertices>{points}</vertices>
<triangles>{triangles}</triangles></mesh></object>"""


def make_3mf_model(resources, build='<item objectid="1"/>'):
    return f"""<model unit="inch" xmlns="http://schemas.microsoft.com/3dmanufacturing/core/2015/02"
xmlns:m="http://schemas.microsoft.com/3dmanufacturing/material/2015/02"
xmlns:p="http://schemas.microsoft.com/3dmanufacturing/production/2015/06">
<resources>{resources}</resources><build>{build}</build></model>"""


def write_3mf(path, model, members=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    relationships = """<Relationships><Relationship Target="/3D/main.model"
Type="http://schemas.microsoft.com/3dmanufacturing/2013/01/3dmodel"/></Relationships>"""
    members = {"_rels/.rels": relationships, "3D/main.model": model} | (members or {})
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.fixture
def wedge(tmp_path):
    return write(tmp_path / "wedge.obj", obj_text())


@pytest.mark.parametrize(
    ("vertices", "asset", "up"),
    [
        (WEDGE, "", None),
        (WEDGE * 1000 + 5000, '<unit meter="0.001"/><up_axis>Y_UP</up_axis>', None),
        (WEDGE @ Y_UP_TO_Z_UP, "<up_axis>Z_UP</up_axis>", None),
        (WEDGE @ Y_UP_TO_Z_UP, "<up_axis>Z_UP</up_axis>", "z"),
        (WEDGE[:, [1, 0, 2]] * (1, -1, 1), "<up_axis>X_UP</up_axis>", None),
    ],
)
def test_dae_axes_and_units(tmp_path, wedge, vertices, asset, up):
    path = write(tmp_path / "a.dae", make_dae(vertices, WEDGE_FACES, asset=asset))
    assert_same_look(load_mesh(path, up=up), wedge)


def test_dae_nested_transforms(tmp_path, wedge):
    node = f"<rotate>1 0 0 -90</rotate><node><scale>-1 1 0.5</scale>{INSTANCE}</node>"
    text = make_dae(WEDGE @ Y_UP_TO_Z_UP * (-1, 1, 2), WEDGE_FACES, node=node)
    assert_same_look(write(tmp_path / "a.dae", text), wedge)


def test_dae_skin_is_drawn_in_bind_pose(tmp_path, wedge):
    identity = join_numbers(np.eye(4))
    libraries = f"""<library_controllers><controller id="skin"><skin source="#g">
<bind_shape_matrix>{join_numbers(np.diag([2, 1, 1, 1]))}</bind_shape_matrix>
<source id="j"><Name_array id="ja" count="1">root</Name_array><technique_common>
<accessor source="#ja" count="1"><param name="JOINT" type="Name"/></accessor></technique_common>
</source><source id="b"><float_array id="ba" count="16">{identity}</float_array><technique_common>
<accessor source="#ba" count="1" stride="16"><param name="TRANSFORM" type="float4x4"/></accessor>
</technique_common></source>{make_source("w", [[1.0]], ["WEIGHT"])}
<joints><input semantic="JOINT" source="#j"/>
<input semantic="INV_BIND_MATRIX" source="#b"/></joints>
<vertex_weights count="4"><input semantic="JOINT" source="#j" offset="0"/>
<input semantic="WEIGHT" source="#w" offset="1"/><vcount>1 1 1 1</vcount><v>0 0 0 0 0 0 0 0</v>
</vertex_weights></skin></controller></library_controllers>"""
    node = INSTANCE.replace("instance_geometry", "instance_controller").replace("#g", "#skin")
    text = make_dae(WEDGE / (2, 1, 1), WEDGE_FACES, node=node, libraries=libraries)
    assert_same_look(write(tmp_path / "a.dae", text), wedge)


def test_dae_concave_polygon(tmp_path):
    vertices = np.array([(0, 0, 0), (2, 1, 0), (4, 0, 0), (4, 4, 0), (0, 4, 0)], float)
    faces = [(0, 1, 2, 3, 4)]
    expected = write(tmp_path / "a.obj", obj_text(vertices, faces))
    actual = write(tmp_path / "a.dae", make_dae(vertices, faces))
    assert np.array_equal(picture(actual), picture(expected))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"shading": RED}, ["red"] * 4),
        ({"colors": [(0, 0, 1)] * 4}, ["blue"] * 4),
        ({"shading": TEXTURED, "image": "my%20t.png"}, QUADRANTS),
        ({"shading": TEXTURED, "image": "file:///C:/author/my t.png"}, QUADRANTS),
    ],
)
def test_dae_colors(tmp_path, options, expected):
    write(tmp_path / "my t.png", encoded())
    assert hues(write(tmp_path / "a.dae", make_dae(**options))) == expected


@pytest.mark.parametrize(
    ("mode", "color", "expected"),
    [
        ("A_ONE", "1 1 1 0.25", 0.25),
        ("RGB_ZERO", "0.75 0.75 0.75 1", 0.25),
        ("A_ONE", "1 1 1 0", 1),
    ],
)
def test_dae_opacity(tmp_path, mode, color, expected):
    shading = f"""{RED}<transparent opaque="{mode}"><color>{color}</color></transparent>
<transparency><float>1</float></transparency>"""
    (material,) = load_mesh(write(tmp_path / "a.dae", make_dae(shading=shading))).materials
    assert material.opacity == pytest.approx(expected)


def test_dae_texture_outside_root_is_not_read(tmp_path):
    image = str(write(tmp_path / "outside.png", encoded()))
    for reference in (image, "../outside.png"):
        path = write(tmp_path / "model/a.dae", make_dae(shading=TEXTURED, image=reference))
        assert load_mesh(path).missing == (reference,)


def test_dae_broken_reference_is_named(tmp_path, caplog):
    broken = '<instance_geometry url="#absent"/>'
    load_mesh(write(tmp_path / "a.dae", make_dae(node=f"<node>{broken}</node>{INSTANCE}")))
    assert "absent" in caplog.text
    with pytest.raises(MeshError, match="absent"):
        load_mesh(write(tmp_path / "b.dae", make_dae(node=broken)))


def test_dae_exponential_instances_are_refused(tmp_path):
    nodes = f'<node id="n0">{INSTANCE}</node>'
    for depth in range(40):
        children = f'<instance_node url="#n{depth}"/>' * 2
        nodes += f'<node id="n{depth + 1}">{children}</node>'
    libraries = f"<library_nodes>{nodes}</library_nodes>"
    text = make_dae(node='<instance_node url="#n40"/>', libraries=libraries)
    with pytest.raises(MeshError, match="over 100,000 parts"):
        load_mesh(write(tmp_path / "a.dae", text))


def test_dae_zip_is_refused(tmp_path):
    with pytest.raises(MeshError, match="zip archive, not COLLADA"):
        load_mesh(write_3mf(tmp_path / "a.dae", "", {"a.dae": make_dae()}))


def test_3mf_is_z_up(tmp_path, wedge):
    model = make_3mf_model(make_3mf_object(WEDGE * 25.4, WEDGE_FACES))
    assert_same_look(write_3mf(tmp_path / "a.3MF", model), wedge)


def test_3mf_component_in_another_part(tmp_path, wedge):
    # The component halves x, and the item then rotates by 90 degrees about z.
    vertices = WEDGE[:, [2, 1, 0]] * (-2, 1, 1)
    part = make_3mf_model(make_3mf_object(vertices, WEDGE_FACES), build="")
    resources = """<object id="1"><components><component p:path="/3D/Part%201.model" objectid="1"
transform="0.5 0 0 0 1 0 0 0 1 7 8 9"/></components></object>"""
    model = make_3mf_model(resources, '<item objectid="1" transform="0 1 0 -1 0 0 0 0 1 0 0 0"/>')
    assert_same_look(write_3mf(tmp_path / "a.3mf", model, {"3D/part 1.model": part}), wedge)


@pytest.mark.parametrize(
    ("group", "options", "expected"),
    [
        (
            '<basematerials id="2"><base displaycolor="#0000FF"/><base displaycolor="#FF000000"/>'
            "</basematerials>",
            {"attributes": 'pid="2" pindex="1"'},
            ["red"] * 4,
        ),
        (
            '<m:colorgroup id="2">' + '<m:color color="#00FF00"/>' * 4 + "</m:colorgroup>",
            {"group_id": 2},
            ["green"] * 4,
        ),
        (
            '<m:texture2d id="3" path="/3D/t.png"/><m:texture2dgroup id="2" texid="3">'
            + "".join(f'<m:tex2coord u="{u}" v="{v}"/>' for u, v in SQUARE_UVS)
            + "</m:texture2dgroup>",
            {"group_id": 2},
            QUADRANTS,
        ),
    ],
)
def test_3mf_colors(tmp_path, group, options, expected):
    model = make_3mf_model(group + make_3mf_object(**options))
    assert hues(write_3mf(tmp_path / "a.3mf", model, {"3D/t.png": encoded()})) == expected


def test_3mf_unsupported_property_group_warns(tmp_path, caplog):
    resources = '<m:multiproperties id="2"/>' + make_3mf_object(group_id=2)
    load_mesh(write_3mf(tmp_path / "a.3mf", make_3mf_model(resources)))
    assert "property group 2 is undefined, composite or layered" in caplog.text


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        ("", "does not define object 1"),
        (make_3mf_object(faces=[(0, 1, 4)]), "outside its object's 4 vertices"),
        ('<object id="1"><component objectid="1"/></object>', "over 100,000 parts"),
        ('<object id="1"><component objectid="1" p:path="../a"/></object>', "has no ../a"),
    ],
)
def test_3mf_invalid_model(tmp_path, resources, expected):
    with pytest.raises(MeshError, match=expected):
        load_mesh(write_3mf(tmp_path / "a.3mf", make_3mf_model(resources)))


def test_3mf_invalid_package(tmp_path):
    path = write_3mf(tmp_path / "a.3mf", b" " * (33 << 20))
    with pytest.raises(MeshError, match="over 200 times its size"):
        load_mesh(path)
    with pytest.raises(MeshError, match="not a complete zip archive"):
        load_mesh(write(path, path.read_bytes()[:-30]))
    with pytest.raises(MeshError, match="DOCTYPE"):
        load_mesh(write_3mf(path, "<!DOCTYPE model>" + make_3mf_model("")))


def test_catalogue_lists_dae_and_3mf(tmp_path, wedge):
    root = tmp_path / "data"
    write(root / "mug/a.dae", make_dae(WEDGE, WEDGE_FACES))
    write_3mf(root / "cup/b.3mf", make_3mf_model(make_3mf_object(WEDGE, WEDGE_FACES)))
    items = load_catalogue(str(root), None, None).items
    assert sorted(item.key for item in items) == ["cup/b.3mf", "mug/a.dae"]
    for item in items:
        assert_same_look(load(item.file).mesh, wedge)
