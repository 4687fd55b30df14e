import numpy as np
import pytest

from activeview.errors import CacheError, DataError
from activeview.osr.descriptors import DescriptorSettings, clean, describe_classes
from activeview.osr.direct import classify_directly, named_class
from tests.osr import painter
from tests.osr.disks import full_disk

CLASSES = ("box", "jar")
SWATCHES = painter.Swatches(
    [(200, 0, 0), (0, 200, 0), (250, 0, 0), (0, 0, 200)], np.array([0, 1, 0, -1])
)


def describe(pictures=SWATCHES, **settings):
    return describe_classes(CLASSES, pictures, DescriptorSettings(**settings))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("2. Has a **Red** cap. It is small.", ["has a red cap"]),
        ("- It has 2.5 cm legs (roughly)", ["has 2.5 cm legs"]),
        ("3) The Black-footed Albatross has long wings", ["has long wings"]),
        ("1. has a ring on the black footed albatross.", ["has a ring"]),
        ("1. has black feet", ["has black feet"]),
        ("1. is a large black-footed albatross", []),
        ("1. has a golden rind", []),
        ("1. does not have a tail", []),
        ("1. has a blurred background", []),
        ("1. has a", []),
        ("Here are six features:", []),
        ("1. has wings\n2. has wings", ["has wings"]),
    ],
)
def test_cleaning(line, expected):
    assert clean(f"{line}\n6. has a line that was cut sh", "black footed albatross") == expected


def test_each_class_is_described_from_its_own_pictures(monkeypatch):
    asked = painter.install(monkeypatch)
    described = describe()
    assert [len(texts) for texts in described.values()] == [100, 100]
    assert [{text.split()[2] for text in described[c]} for c in CLASSES] == [{"red"}, {"green"}]
    assert len({question.text for _, question in asked}) == 8
    assert len({question.seed for _, question in asked}) == len(asked) == 40


def test_text_only_mentions_no_photo(monkeypatch):
    asked = painter.install(monkeypatch)
    assert len(describe(None, descriptors=30)["jar"]) == 30
    assert not any("photo" in question.text + question.example[0] for _, question in asked)


def test_runs_share_answers_only_where_they_ask_the_same(monkeypatch):
    asked = painter.install(monkeypatch)

    def cost(pictures=SWATCHES, **settings):
        asked.clear()
        describe(pictures, **{"descriptors": 24} | settings)
        return len(asked)

    assert [cost(), cost(), cost(batch=1), cost(descriptors=48)] == [8, 0, 0, 8]
    assert cost(prompts=1) == 6
    assert all(question.text.startswith("Describe the visual features") for _, question in asked)
    repainted = SWATCHES._replace(colours=[(9, 0, 0)] * 4)
    assert [cost(seed=1), cost(model="other"), cost(repainted), cost(None)] == [8, 8, 8, 8]


def test_an_interrupted_run_goes_on_to_the_same_result(monkeypatch, tmp_path):
    painter.install(monkeypatch)
    whole = describe()
    monkeypatch.setenv("ACTIVEVIEW_CACHE", str(tmp_path))
    painter.install(monkeypatch, fail_after=12)
    with pytest.raises(KeyboardInterrupt):
        describe(batch=2)
    asked = painter.install(monkeypatch)
    assert describe(batch=2) == whole
    assert len(asked) == 40 - 12


def test_a_full_disk_keeps_the_answers_so_far(monkeypatch, capsys):
    painter.install(monkeypatch, fail_after=12)
    with pytest.raises(KeyboardInterrupt):
        describe(batch=2)
    painter.install(monkeypatch)
    with pytest.raises(CacheError, match="free some space"), full_disk():
        describe(batch=2)
    asked = painter.install(monkeypatch)
    describe(batch=2)
    assert len(asked) == 40 - 12


def test_a_damaged_cache_names_its_remedy(cache):
    (cache / "answers-v1.sqlite").write_text("not a database" * 99)
    with pytest.raises(CacheError, match="delete it"):
        describe()


def test_a_class_without_pictures_is_described_by_name(monkeypatch, caplog):
    painter.install(monkeypatch)
    described = describe(SWATCHES._replace(labels=np.array([-1, 1, -1, -1])))
    assert [texts[0].split()[2] for texts in described.values()] == ["plain", "green"]
    assert "for want of pictures: box" in caplog.text


def test_a_class_without_descriptors_is_named(monkeypatch):
    painter.install(monkeypatch, reply=lambda *_: "1. has a golden rind\n")
    with pytest.raises(DataError, match="no usable descriptor for box"):
        describe()


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Coffee-Table.", 1),
        ("It is a table\nnot a coffee table", 0),
        ("Brewer's Blackbird", 2),
        ("a vegetable", -1),
        ("table, coffee table", -1),
        ("", -1),
    ],
)
def test_an_answer_counts_if_it_names_one_class(answer, expected):
    assert named_class(answer, ["table", "coffee table", "Brewer_Blackbird"]) == expected


def test_direct_accuracy_is_over_answers_in_the_vocabulary(monkeypatch):
    replies = {"red": " Box.", "green": " box", "blue": " a vase"}
    asked = painter.install(monkeypatch, reply=lambda colour, q: q.opening + replies[colour])
    photos = SWATCHES._replace(labels=np.array([0, 1, 0, 1]))
    assert classify_directly("any", photos, CLASSES).figures() == pytest.approx(
        {"photos": 4, "accuracy": 2 / 3, "in_vocabulary": 3 / 4, "overall_accuracy": 2 / 4}
    )
    assert "a picture of an object" in asked[0][1].text and "box, jar" in asked[0][1].text
    unanswered = classify_directly("any", photos, ["cup", "mug"], limit=2)
    assert (len(unanswered.answers), unanswered.accuracy) == (2, None)
