"""`activeview osr attributes`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

from activeview.assets.catalogue import class_names
from activeview.assets.datasets import NoMeshesError, load_catalogue
from activeview.cli.options import parse
from activeview.errors import SettingError, import_extra, require_range
from activeview.osr.attribute_set import AttributeSet
from activeview.osr.clustering import ClusterSettings, find_attributes
from activeview.osr.descriptors import DescriptorSettings, describe_classes
from activeview.osr.photos import PhotoSet
from activeview.osr.questions import Pictures
from activeview.osr.sentences import DEFAULT_SENTENCE_ENCODER, embed_sentences
from activeview.outputs import ATTRIBUTE_SET, IMAGE, check_overwritable, write_output
from activeview.perception.settings import SceneSettings

_SHOWN_CLASSES, _SHOWN_ATTRIBUTES = 10, 3
# The options that each kind of data takes. The others refuse them, rather than ignore them.
_OWN = {
    "photos": ("data", "splits", "known", "expert"),
    "meshes": ("data", "base_classes", "up", "front"),
    "homes": ("data", "base_classes", "indoors", "class_table"),
    "--classes": ("classes",),
}


@dataclass(frozen=True)
class Attributes:
    """Have a multimodal model describe the known classes, and cluster what it writes into named
    attributes. Answers are cached, so an interrupted run goes on where it stopped."""

    out: Path
    """The attribute set to write, as NAME.json. Word clouds go to NAME-clouds.png."""
    data: str | None = None
    """A photo data set, or meshes or homes as for train. Only training pictures of known classes
    are shown. Without it, the starter data."""
    classes: str | None = None
    """In place of data: names with commas between, described without pictures."""
    splits: Path | None = None
    """Photos: a split file of the Semantic Shift Benchmark."""
    known: str | None = None
    """Photos: the known classes, with commas between."""
    expert: bool = False
    """Photos: write the data set's own attributes (CUB, AWA2, LAD), and ask no model."""
    base_classes: str | None = None
    """Meshes and homes: how many of the data set's first classes, or names with commas between."""
    up: str | None = None
    """Meshes: their up axis, such as z."""
    front: str | None = None
    """Meshes: the axis that they face, such as -y."""
    indoors: bool = False
    """The data are homes, as for orbit and navigate: describe crops of their targets."""
    class_table: str | None = None
    """Homes: HM3D's official category TSV."""
    text_only: bool = False
    """Describe the data's classes from their names alone."""
    describing: DescriptorSettings = field(default_factory=DescriptorSettings)
    sentence_encoder: str = DEFAULT_SENTENCE_ENCODER
    """The name or folder of a sentence-transformers model with mean pooling."""
    clustering: ClusterSettings = field(default_factory=ClusterSettings)
    cloud_rows: int = 6
    """Rows of word clouds, each of three kept and two dropped clusters."""

    def __post_init__(self) -> None:
        require_range("cloud_rows", self.cloud_rows, 1, 300)
        if self.out.suffix.lower() != ".json" or self.out.is_dir():
            raise SettingError(f"out must be a file that ends in .json, not {self.out}")
        if self.data == "":
            raise SettingError("data is empty: give a path, or leave it out for the starter data")


def main(arguments: Sequence[str]) -> None:
    options = parse(Attributes, "osr attributes", arguments)
    out = options.out.expanduser()
    check_overwritable(out, ATTRIBUTE_SET)
    if options.expert:
        from activeview.osr.experts import expert_attributes

        attributes = expert_attributes(_photo_set(options))
        write_output(out, attributes.to_json(), ATTRIBUTE_SET)
    else:
        attributes = _generate(options, out)
    print(
        f"{len(attributes.names):,} attributes of {len(attributes.classes):,} classes are in {out}"
    )
    _print_rarest(attributes)


def _generate(options: Attributes, out: Path) -> AttributeSet:
    from activeview.osr.word_clouds import draw_word_clouds

    import_extra("transformers", "osr")  # now, not after the pictures are drawn
    check_overwritable(clouds := out.with_name(f"{out.stem}-clouds.png"), IMAGE)
    classes, pictures = _classes_and_pictures(options)
    pictures = None if options.text_only else pictures
    descriptors = describe_classes(classes, pictures, options.describing)
    embed = partial(embed_sentences, name=options.sentence_encoder)
    attributes, clusters = find_attributes(
        descriptors, embed, options.clustering, options.describing.seed
    )
    origin = {
        "source": "model",
        "text_only": pictures is None,
        **asdict(options.describing),
        "sentence_encoder": options.sentence_encoder,
        **asdict(options.clustering),
        "clusters": len(clusters),
    }
    attributes = replace(attributes, origin=origin)
    write_output(out, attributes.to_json(), ATTRIBUTE_SET)
    draw_word_clouds(clusters, clouds, options.cloud_rows)
    fates = Counter(cluster.dropped or "kept" for cluster in clusters)
    print(
        f"{sum(map(len, descriptors.values())):,} descriptors form {len(clusters):,} clusters "
        f"({', '.join(f'{count} {fate}' for fate, count in fates.most_common())}): see {clouds}"
    )
    return attributes


def _classes_and_pictures(options: Attributes) -> tuple[Sequence[str], Pictures | None]:
    from activeview.cli.class_pictures import object_pictures, target_pictures

    if options.classes is not None:
        _refuse_others(options, "--classes")
        return list(class_names(options.classes)), None
    typed = options.base_classes
    base = int(typed) if typed and typed.strip().isdecimal() else typed
    if options.indoors:
        _refuse_others(options, "homes")
        pictures = target_pictures(
            SceneSettings(options.data, class_table=options.class_table), base
        )
        return pictures.classes, pictures
    try:
        catalogue = load_catalogue(options.data, options.up, options.front)
    except NoMeshesError:
        photo_set = _photo_set(options)
        return photo_set.classes, photo_set.train
    _refuse_others(options, "meshes")
    pictures = object_pictures(catalogue.select("train", base), SceneSettings.size)
    return pictures.classes, pictures


def _photo_set(options: Attributes) -> PhotoSet:
    from activeview.osr.photo_sets import load_photo_set

    if options.data is None:
        raise SettingError("--expert needs --data: the folder of CUB, AWA2 or LAD")
    _refuse_others(options, "photos")
    return load_photo_set(options.data, options.splits, options.known)


def _refuse_others(options: Attributes, kind: str) -> None:
    for name in (name for names in _OWN.values() for name in names if name not in _OWN[kind]):
        if getattr(options, name):
            raise SettingError(f"--{name.replace('_', '-')} does not go with {kind}: leave it out")


def _print_rarest(attributes: AttributeSet) -> None:
    """A class's least shared attributes say most about it."""
    shared = dict(zip(attributes.names, attributes.prototypes.sum(axis=0).tolist(), strict=True))
    for at, name in enumerate(attributes.classes[:_SHOWN_CLASSES]):
        own = sorted(attributes.of_class(at), key=shared.__getitem__)
        print(f"  {name} ({len(own)}): {'; '.join(own[:_SHOWN_ATTRIBUTES])}")
