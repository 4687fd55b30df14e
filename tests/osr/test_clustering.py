import numpy as np
import pytest
from PIL import Image

from activeview.errors import DataError
from activeview.osr.clustering import COMMON, LOOSE, RARE, ClusterSettings, find_attributes
from activeview.osr.word_clouds import draw_word_clouds

KEEP_ALL = {"drop_loose": 0.0, "drop_shared": 0.0}


def embed(texts):
    """The text "3 -0.5" lies half a unit from the centre of group 3, far from other groups."""
    return np.array([[100 * float(text.split()[0]), float(text.split()[1])] for text in texts])


def planted(owners, spreads):
    """Each owner writes a group's centre and the points a spread to either side."""
    descriptors = {name: [] for name in sorted(set("".join(owners)))}
    for group, (names, spread) in enumerate(zip(owners, spreads, strict=True)):
        for name in names:
            descriptors[name] += [f"{group} {offset}" for offset in (-spread, 0, spread)]
    return descriptors


def test_the_papers_filters_on_planted_clusters():
    owners = ["ab", "abcde", "bc", "e", "cd", "de", "ace", "bd", "abcde", "a"]
    spreads = np.arange(1, 11) / 10
    found, clusters = find_attributes(planted(owners, spreads), embed, ClusterSettings())
    assert [c.dropped for c in clusters] == ["", COMMON, "", RARE, "", "", "", "", LOOSE, LOOSE]
    assert [c.wcss for c in clusters] == pytest.approx(2 / 3 * spreads**2)
    kept = (0, 2, 4, 5, 6, 7)
    assert found.names == tuple(f"{group} 0" for group in kept)
    assert found.prototypes.tolist() == [[name in owners[g] for g in kept] for name in "abcde"]


@pytest.mark.parametrize(("classes", "texts", "expected"), [(40, 6, 80), (4, 60, 64), (2, 15, 10)])
def test_twice_the_classes_unless_that_is_few(classes, texts, expected):
    descriptors = {f"c{c}": [f"{c} {t}" for t in range(texts)] for c in range(classes)}
    assert len(find_attributes(descriptors, embed, ClusterSettings())[1]) == expected


def test_repeats_weigh_and_strays_can_be_ignored():
    descriptors = {"a": ["0 0"] * 3 + ["0 4", "1 0"], "b": ["1 0"] * 2}
    settings = ClusterSettings(2, min_descriptors=2, **KEEP_ALL)
    found, clusters = find_attributes(descriptors, embed, settings)
    assert clusters[1].wcss == pytest.approx(np.var([0, 0, 0, 4]))
    assert [found.of_class(at) for at in (0, 1)] == [["0 0"], ["1 0"]]


def test_no_class_is_left_bare_or_a_twin_in_silence(caplog):
    descriptors = planted(["ab", "ab", "ab", "ab", "c"], [1, 2, 3, 4, 5])
    found, _ = find_attributes(descriptors, embed, ClusterSettings(5))
    assert found.of_class(2) == ["4 0"]
    assert "c was left without attributes" in caplog.text
    assert "a, b have the same attributes" in caplog.text


def test_too_few_descriptors_are_refused():
    with pytest.raises(DataError, match="2 different descriptors cannot fill 4"):
        find_attributes({"a": ["0 0"] * 9, "b": ["1 0"]}, embed, ClusterSettings())


@pytest.mark.parametrize("drop_loose", [0.0, 0.5])
def test_dropped_clouds_stand_right_of_kept_ones(tmp_path, drop_loose):
    settings = ClusterSettings(2, drop_loose, 0.0)
    _, clusters = find_attributes(planted(["ab", "a"], [1, 2]), embed, settings)
    draw_word_clouds(clusters, tmp_path / "clouds.png")
    red, _, blue = np.asarray(Image.open(tmp_path / "clouds.png"), int)[80:].transpose(2, 0, 1)
    kept, dropped = (np.flatnonzero((ink > 60).any(axis=0)) for ink in (blue - red, red - blue))
    assert len(kept) and bool(len(dropped)) == bool(drop_loose)
    assert (dropped > kept.max()).all()
