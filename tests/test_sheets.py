"""Lists and tables as people and spreadsheets save them."""

import pickle
from dataclasses import dataclass

import pytest

from activeview.assets.catalogue import class_names, join_names, split_names
from activeview.class_lists import read_names
from activeview.cli.options import parse
from activeview.envs.settings import EnvSettings
from activeview.errors import DataError, SettingError
from activeview.reading import read_json
from activeview.sheets import read_columns

CLEAN = "chair\ntea pot\ncafé table\n"
LISTS = {
    "plain.txt": CLEAN.encode(),
    "notepad.txt": CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "powershell.txt": CLEAN.encode("utf-16"),
    "excel.csv": CLEAN.replace("\n", ";;\r\n").encode("cp1252"),
    "mac.csv": CLEAN.replace("\n", "\r").encode("mac-roman"),
    "row.csv": "Chair;Tea_Pot; CAFÉ  table".encode(),
    "accent apart.txt": "chair, tea pot\ncafe\u0301 table".encode(),
    "title.txt": f"My furniture classes\n\n{CLEAN}".encode(),
    "heading.csv": f"Furniture, 2024\n\nClass\n{CLEAN}".encode(),
    "numbered.csv": "0,chair\n1,tea pot\n,\n2,café table".encode(),
    "pandas series.csv": ",0\n0,chair\n1,tea pot\n2,café table".encode(),
    "pandas frame.csv": ",object\n0,chair\n1,tea pot\n2,café table".encode(),
    "pandas no index.csv": f"0\n{CLEAN}".encode(),
    "number sign.csv": "#,class\n1,chair\n2,tea pot\n3,café table".encode(),
    "comments.txt": '# one; "two\nchair, tea pot\n#sofa\n  # a; b\ncafé table\n#'.encode(),
    "fenced.csv": f"```csv\nname\n{CLEAN}```".encode(),
    "coco.names": CLEAN.encode(),
    "list.anything": CLEAN.encode(),
    "counted.txt": "0 chair\n1 tea pot\n02 café table".encode(),
    "marked.txt": "1. chair\n2) tea pot\n7: café table".encode(),
    "bullets.txt": "- chair\n- tea pot\n• café table".encode(),
    "table.tsv": 'class\tName\tcount\n1\t"chair"\t3\n2\ttea pot\t4\n3\tcafé table\t\n'.encode(),
}


@dataclass(frozen=True)
class Options:
    environment: EnvSettings


@pytest.mark.parametrize("name", LISTS)
def test_a_class_list_however_it_was_saved(tmp_path, name):
    (path := tmp_path / name).write_bytes(LISTS[name])
    typed = parse(Options, "train", ["--base-classes", str(path), f"--extra-classes={path}"])
    for names in (typed.environment.base_classes, typed.environment.extra_classes):
        assert class_names(names) == ("chair", "tea pot", "café table")


@pytest.mark.parametrize(
    "names",
    [["bottle", "label", "cap"], ["0", "1", "2"], ["chair", "category", "sofa"], ["#2 pencil"]],
)
def test_classes_that_look_like_headings_or_numbers_are_kept(tmp_path, names):
    (path := tmp_path / "a.csv").write_text("\n".join(names))
    assert read_names(path) == names


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"chair,to sit on\nmug,to drink from", "several columns"),
        (b"id,name,category\n1,box,flat\n2,ball,round", "under category or name"),
        (b"\n;;\n", "lists no classes"),
        (b"id,class,count", "a header and no classes"),
        (b"id,name", "a header and no classes"),
        (b"My classes\nclass", "a header and no classes"),
        (b"chair\nclass\nsofa", "line 2, which could be a heading or a class"),
        (b"chair\n\ncategory\nsofa", "line 3, which could be a heading or a class"),
        (b"class\ntable, round\nchair", "more cells on line 2"),
        (b"PK\3\4", "workbook"),
        (pickle.dumps(["chair"]), "pickle"),
        ("chair".encode("utf-16")[:-1], "cut short"),
        ("chair".encode("utf-16-le"), "not text"),
        (b"," * 4_000_000 + b"a", "cells"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_list_that_cannot_be_read_names_the_cause(tmp_path, content, cause):
    (path := tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(DataError, match=rf"a\.csv .*{cause}"):
        read_names(path)


@pytest.mark.parametrize(
    "names", [["1 seater", "2 seater"], ["2 door car", "3 seat sofa"], ["1 way sign", "lamp"]]
)
def test_a_number_that_belongs_to_a_name_stays(tmp_path, names):
    (path := tmp_path / "a.txt").write_text("\n".join(names))
    assert read_names(path) == names


def test_read_names_heading_words_below_header(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,name\n1,chair\n2,class\n3,category\n4,sofa")
    assert read_names(path) == ["chair", "class", "category", "sofa"]
    path.write_text("1,chair\n2,category\n3,sofa")
    assert read_names(path) == ["chair", "category", "sofa"]


def test_parse_quoted_name(tmp_path):
    (path := tmp_path / "a.csv").write_text('id,class\n1,"table, round"\n2,chair\n')
    for argument in (str(path), ' "table, round" , chair'):
        settings = parse(Options, "train", ["--extra-classes", argument]).environment
        assert class_names(settings.extra_classes) == ("table, round", "chair")


def test_join_names_round_trip():
    names = ['27" monitor', "a; b", '"x", y', "7", "chair"]
    assert split_names(join_names(names)) == names
    assert split_names('27" monitor, 24" monitor') == ['27" monitor', '24" monitor']


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("coco.names", "cannot be read"),
        ("./absent", "cannot be read"),
        ("data.yaml", "not a text list"),
        ("labels", "both a file and a class name"),
    ],
)
def test_parse_file_name_is_never_a_class(tmp_path, monkeypatch, argument, cause):
    monkeypatch.chdir(tmp_path)
    for name in ("labels", "data.yaml"):
        (tmp_path / name).write_text("chair")
    with pytest.raises((DataError, SettingError), match=cause):
        parse(Options, "train", ["--extra-classes", argument])


def test_columns_are_found_by_heading(tmp_path):
    (path := tmp_path / "a.csv").write_text('Title;;\n\nSPLIT;x;Model ID\nval;"1;2";007\ntest\n')
    rows = read_columns(path, ("modelId", "split"), ["absent"])
    assert rows == [(4, ["007", "val", ""]), (5, ["", "test", ""])]


@pytest.mark.parametrize("text", ["[" * 100_000, '{"a": 1, "a": 2}', "9" * 5000], ids=len)
def test_hostile_json_is_one_line(tmp_path, text):
    (path := tmp_path / "a.json").write_text(text)
    with pytest.raises(DataError, match=r"a\.json"):
        read_json(path, "name another")


def test_class_list_with_ambiguous_first_line_is_refused(tmp_path):
    path = tmp_path / "names.txt"
    path.write_text("shipping labels\nbox\n")
    with pytest.raises(DataError, match="could be a title or a class"):
        read_names(path)
    path.write_text("class\nshipping labels\nbox\n")
    assert read_names(path) == ["shipping labels", "box"]
