import pytest

from activeview.errors import DataError
from activeview.osr.experts import expert_attributes
from activeview.osr.photo_sets import load_photo_set
from activeview.osr.tables import read_attribute_table
from tests.osr import albums

CLEAN = "class,furry,has wings,spots\ncat,1,0,1\némeu,0,1,0\n"


def read(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_attribute_table(tmp_path / "a.csv")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode("mac-roman"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=|\n" + CLEAN.replace(",", "|"),
        "My animals, 2026\n\n" + CLEAN,
        "Animals;;;;\n;;;;\n;;Furry;Has_Wings;SPOTS;\n;Cat;YES;No;y;\n\n;Émeu;n;True;FALSE;\n",
        ', furry, "has wings", spots\ncat, x, , X\ne\u0301meu, , x\n',
        "class;furry;has wings;spots\ncat;0,9;0,1;0,5\némeu;0,49;1;0\n",
        "class,furry,has wings,spots\ncat,80%,1%,50 %\némeu,0.9%,100%,0%\n",
        "class,furry,has wings,spots\ncat,80,1,50\némeu,0.9,100,0\n",
        "class,furry,has wings,spots\ncat,✔\ufe0f,✗,✓\némeu,-,✓,❌\n",
        ",class,furry,has wings,spots\n0,cat,1.0,0.0,1.0\n1,émeu,0.0,1.0,1e-05\n",
        "furry,has wings,spots,class\nyes,no,yes,cat\nno,yes,no,émeu\n",
        "furry,class,has wings,spots\n1,cat,0,1\n0,émeu,1,0\n",
        "Animals, 2026\n,furry,has wings,spots,Class\n0,1,0,1,cat\n1,0,1,0,émeu\n",
        "class,furry,has wings,spots\ncat,1,0,1\n# birds, flightless\némeu,0,1,0\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    table = read(tmp_path, content)
    assert (table.classes, table.names) == (("cat", "émeu"), ("furry", "has wings", "spots"))
    assert table.prototypes.tolist() == [[True, False, True], [False, True, False]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("class,a,b\n\ncat,1,0\ndog,maybe,1\n", r"row 4 \(dog\), column 'a' holds 'maybe'"),
        ("class,a,b\ncat,yse,mo\ndog,0,1\n", r"row 2 \(cat\)"),
        ("class,a,b,notes\ncat,1,0,checked\ndog,0,1,\n", "column 'notes' is not an attribute"),
        ("class,a,legs\ncat,1,4\nhen,0,2\n", "a count, a rating or a percentage"),
        ("class,a,kilos\ncat,1,4\nman,0,80\n", "a count, a rating or a percentage"),
        ("class,a,b\ncat,1,-1\ndog,0,1\n", "holds '-1'"),
        ("class,a,b\ncat,✓,x\ndog,x,✓\n", "could mean yes or no"),
        ("class,a,b\ncat,1,0\nCat,0,1\n", "class 'cat' is listed 2 times"),
        ("class,a,A\ncat,1,0\ndog,0,1\n", "attribute 'a' is listed 2 times"),
        ("class,a,b\ncat,1,0\n,0,1\n", "row 3 has no class name"),
        ("a,b\ncat,1,0\ndog,0,1\n", "does not name"),
        ("cat,1,0\ndog,0,1\n", "row of attribute names"),
        ("class,a,b\n", "a row for each class"),
        ("class,a,b\ncat,0,0\n", "no class has any"),
        ('class,a,b\ncat,1,0\n"dog,0,1\nhen,1,1\n', "quotation mark"),
        ("", "no table"),
        (b"PK\x03\x04", "save it as CSV"),
        pytest.param(b"," * (33 << 20), "over 32 MiB", id="huge"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(DataError, match=rf"a\.csv\b.*{cause}"):
        read(tmp_path, content)


def test_gaps_are_pointed_out(tmp_path, caplog):
    read(tmp_path, "class,a,b\ncat,1,0\ndog,1\nhen,0,0\n")
    assert "the first in row 3" in caplog.text and "'hen'" in caplog.text


def test_cubs_attributes_are_what_most_photos_show(tmp_path):
    data = load_photo_set(albums.write_cub(tmp_path), known=["blue jay", "sooty tern"])
    attributes = expert_attributes(data)
    assert attributes.classes == ("sooty tern", "blue jay")
    assert attributes.names == ("blue wing", "forked tail", "small (5 - 9 in)")
    assert attributes.prototypes.tolist() == [[False, True, False], [True, False, True]]
    albums.write_lines(tmp_path / "attributes.txt", ["1 has_wing_color::blue"])
    with pytest.raises(DataError, match="do not match"):
        expert_attributes(data)


def test_the_attributes_of_awa2_and_lad(tmp_path):
    animals = expert_attributes(load_photo_set(albums.write_awa2(tmp_path / "a")))
    assert [animals.of_class(at) for at in (0, 1)] == [["eats fish"], ["long neck", "eats fish"]]
    vehicles = expert_attributes(load_photo_set(albums.write_lad(tmp_path / "v")))
    assert [vehicles.of_class(at) for at in (0, 1)] == [["has wheels"], ["is long, or tall"]]
    assert len(vehicles.names) == 2


def test_class_folders_have_no_expert_attributes(tmp_path):
    with pytest.raises(DataError, match="give a CSV"):
        expert_attributes(load_photo_set(albums.write_folders(tmp_path / "cub", ["a", "b"])))
