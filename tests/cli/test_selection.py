"""Which rows and columns are fitted, how they become numbers, and what is written back."""

import csv
import json

import numpy as np
import pandas as pd
import pytest

from phuber_jax.cli import selection as selection_module
from phuber_jax.cli.schema import Schema
from phuber_jax.cli.selection import Choice
from phuber_jax.tables import Options
from phuber_jax.tables.table import load_table
from phuber_jax.tables.writing import open_writer

TRAIN = """name,size,colour,day,y
ann,1,red,13/01/1970,10
bob,,red,02/01/1970,20
cy,3,blue,03/01/1970,
di,5,None,04/01/1970,40
ed,9,red,05/01/1970,50
Total,18,,,120
"""


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "data.csv"
        path.write_text(content, encoding="utf-8")
        return load_table(path, Options(**options))

    return load


def select(table, choice):
    return selection_module.select(table.file, [table], choice)


def remarks(selection):
    return " ".join(selection.table.file.source.notes)


def columns(**cells):
    rows = [cells, *zip(*cells.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def kinds(selection):
    return {feature.name: feature.kind for feature in selection.schema.features}


def test_selection_accounts_for_every_row_and_column(load):
    selection = select(load(TRAIN), Choice(" Y"))
    x = selection.x
    assert list(x) == ["size", "colour", "day"]
    np.testing.assert_array_equal(x["size"], [1, np.nan, 5, 9])
    assert x["colour"].tolist() == ["red", "red", "None", "red"]
    assert x["day"].dt.day.tolist() == [13, 2, 4, 5]
    assert selection.y.tolist() == [10, 20, 40, 50]
    assert selection.table.lines.tolist() == [2, 3, 5, 6]
    assert selection.untargeted == 1 and "totals from line 7 on" in remarks(selection)
    assert selection.left_out == {"an identifier": ["name"]}


def test_saved_notes_read_a_new_table_the_same_way(load):
    notes = json.loads(json.dumps(select(load(TRAIN), Choice("y")).schema.to_notes()))
    assert notes == {
        "phuber_table": {
            "features": [
                {"name": "size", "kind": "number", "order": None, "dated": None},
                {"name": "colour", "kind": "category", "order": None, "dated": None},
                {"name": "day", "kind": "date", "order": "day-first", "dated": True},
            ],
            "missing": [],
            "widths": None,
            "decimal": ".",
            "target": "y",
            "errors": None,
        }
    }
    new = load("DAY ;extra;Colour;size\n01/02/1970;a;None;2,5\n;b;NA;NA\n")
    x = Schema.from_notes(notes).read(new, [(), ("None", "red"), ()])
    assert x.iloc[0].tolist() == [2.5, "None", pd.Timestamp("1970-02-01")]
    assert x.iloc[1].isna().all()


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("sample", range(1, 7), None),
        ("", range(6), None),
        ("customerId", [91, 17, 55, 23, 70, 42], None),
        ("part", ["001", "017", "055", "023", "070", "142"], None),
        ("order id", ["A1", 2, 30, 4, 50, 6], None),
        ("day", range(1, 7), "number"),
        ("volume", [91, 17, 55, 23, 70, 42], "number"),
        ("acid", [91, 17, 55, 23, 70, 42], "number"),
        ("ID", [9.1, 1.7, 5.5, 2.3, 7.5, 4.2], "number"),
        ("store_id", [7, 7, 9, 9, 3, 3], "category"),
        ("zip", ["01234", "98765"] * 3, "category"),
        ("term", ["36 months", "60 months"] * 3, "category"),
    ],
)
def test_role_of_a_column(load, name, cells, kind):
    table = load(columns(**{name: cells}, x=[3, 1, 4, 1, 5, 9], y=range(6)))
    assert kinds(select(table, Choice("y"))).get(table.file.names[0]) == kind


def test_options_choose_columns(load):
    table = load(
        columns(id=[5, 6, 8], a=[1, 2, 1], b=[3, 4, 4], c=["007", "007", "090"], y=range(3))
    )
    assert kinds(select(table, Choice("y", features=["B,a"]))) == {"a": "number", "b": "number"}
    choice = Choice("y", drop=["a"], categories=["b"], numbers=["c", "id"])
    assert kinds(select(table, choice)) == {"id": "number", "b": "category", "c": "number"}


def test_a_category_called_total_is_data(load):
    selection = select(load(columns(brand=["Total", "Esso", "Total"], y=range(3))), Choice("y"))
    assert selection.y.tolist() == [0, 1, 2]


SALES = "shop,day,x,y\n" + "".join(
    f"{'ab'[n % 2]},2024-01-0{n + 1},{x},{y}\n"
    for n, (x, y) in enumerate([(3, 12.5), (1, 40.1), (4, 7.3), (8, 22.2)])
)


@pytest.mark.parametrize(
    ("data", "totals"),
    [
        (SALES, ",,16,82.1\n"),
        (SALES, ",,,82.1\n"),
        (SALES, ",Year,16,82.1\n"),
        ("shop,x,y\na,1,10\na,2,20\nb,4,5\n", ",7,35\n"),
        (columns(x=[1, 5, 2, 4, 3], y=[4, 1, 1, 3, 2]), "15,11\n"),
        (SALES, ",,4,82.1\n"),
        (SALES, "All shops,,16,82.1\n"),
        (SALES, ",,16,82.1\nAverage,,4,20.5\nSource: the tills,,,\n"),
        ("x,y\n1.25,-30.7\n,12.1\n7.5,44.4\n2.02,3\n", "10.77,28.8\n"),
        ("x;y\n1,5;1.030,70\n2,5;12,10\n7;44,40\n", "11;1.087,21\n"),
        (",x,zero,y\n0,3,0,12.5\n1,1,0,40.1\n2,4,0,7.3\n", "3,8,0,59.9\n"),
        (columns(x=[0, 1] * 10, y=[1, 1, 2, 0] * 5), "10,20\n"),
    ],
)
def test_totals_without_a_label_are_skipped(load, data, totals):
    clean, selection = (select(load(text), Choice("y")) for text in (data, data + totals))
    assert (selection.y.tolist(), selection.schema) == (clean.y.tolist(), clean.schema)
    assert f"totals from line {len(clean.y) + 2} on" in remarks(selection)


@pytest.mark.parametrize(
    "content",
    [
        columns(x=[1, 2, 3], y=[10.7, 21.4, 32.1]),
        columns(x=[1, 1, 1, 3], y=[2.37, 2.37, 2.37, 7.11]),
        columns(x=[5, 10, 15, 20, 50], y=[0.11, 0.22, 0.33, 0.44, 1.1]),
        columns(x=[1, 2, 3, 4, 5, 15], y=[3, 6, 9, 12, 15, 45]),
        columns(x=[0] * 9, y=[0] * 9),
        columns(x=[0] * 4, y=[12.5, 40.1, 7.3, 59.9]),
        columns(x=[-2, -1, 1, 2, 0], y=[-4.13, -2.01, 2.01, 4.13, 0]),
        columns(x=[2**n for n in range(12)], y=[0, *(2**n for n in range(11))]),
        columns(x=[0, 0, 17.31, 0, 17.31], y=[0, 0, 17.31, 17.31, 34.62]),
        columns(x=[12.5, 40.1, 7.3, 0], y=[12.5, 52.6, 59.9, 59.9]),
        columns(x=[1, 2, 3, 4], y=[12.5, 40.1, 7.3, 59.9]),
        SALES + "a,,16,82.1\n",
        SALES + ",2024-01-05,16,82.1\n",
        SALES + ",,4,20.525\n",
    ],
)
def test_data_that_happen_to_add_up_are_kept(load, content):
    assert len(select(load(content), Choice("y")).y) == content.count("\n") - 1


@pytest.mark.parametrize(
    ("content", "choice", "message"),
    [
        (TRAIN, Choice("siez"), "no column 'siez'. Did you mean 'size'"),
        (TRAIN, Choice("y", drop=["color"]), "Did you mean 'colour'"),
        (TRAIN, Choice("y", features=["y"]), "both the target and a feature"),
        (TRAIN, Choice("colour"), "line 2: 'red'.*not a number"),
        ("1,2\n3,4\n", Choice("y"), "'1', '2'. No header was found"),
        ("x,x,y\n1,2,3\n3,2,1\n", Choice("y"), "2 columns named 'x'"),
        ("x,y\n1,2\n3,\n", Choice("y"), "at least 2 rows"),
        ("x,y\na,2\nb,3\n", Choice("y"), "no column to predict from. 'x' is an identifier"),
        (columns(x=[1, 1, 1, 1, "one"], y=range(5)), Choice("y"), "line 6: 'one'.*--categories"),
        (columns(x=[1, 2, "low", "low", "low"], y=range(5)), Choice("y"), "line 4: 'low'"),
        (columns(x=[f"{n} kg" for n in range(6)], y=range(6)), Choice("y"), "line 2.*a unit"),
        (("7," * 5001 + "1\n") * 2, Choice("1"), "limit is 5,000"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_refusal_names_the_cause(load, content, choice, message):
    with pytest.raises(ValueError, match=message):
        select(load(content), choice)


@pytest.mark.parametrize(
    ("fitted", "new"), [("2024-01-01", "45292"), ("45292", "2024-01-01"), ("10:30", "0.4375")]
)
def test_dates_and_serial_numbers_do_not_pass_for_each_other(load, fitted, new):
    schema = select(load(columns(day=[fitted] * 2, y=range(2))), Choice("y")).schema
    with pytest.raises(ValueError, match=f"line 2: '{new}'.*serial numbers"):
        schema.read(load(columns(day=[new])))


def fitted_on(load, days):
    notes = select(load(columns(day=days, y=range(len(days)))), Choice("y")).schema.to_notes()
    return Schema.from_notes(json.loads(json.dumps(notes)))


@pytest.mark.parametrize(
    ("fitted", "value", "other", "message"),
    [
        ("2024-01-01 06:00", pd.Timestamp("2024-01-01 06:00"), "06:00", "no date.*on dates"),
        ("06:00", pd.Timedelta("6h"), "2024-01-01 06:00", "a date.*on bare times"),
        ("48:00", pd.Timedelta("48h"), "1970-01-03", "a date.*on bare times"),
    ],
)
def test_dates_and_bare_times_do_not_pass_for_each_other(load, fitted, value, other, message):
    schema = fitted_on(load, [fitted] * 2)
    assert schema.read(load(columns(day=[fitted, "NA"], x=[1, 2])))["day"].tolist() == [
        value,
        pd.NaT,
    ]
    with pytest.raises(ValueError, match=f"line 3: '{other}'.*{message}"):
        schema.read(load(columns(day=["NA", other], x=[1, 2])))


def test_dates_with_points_are_in_doubt_for_a_month_first_model(load):
    schema = select(load("day,y\n01/13/1970,1\n01/14/1970,2\n"), Choice("y")).schema
    assert schema.read(load("day\n01/02/1970\n"))["day"].dt.day.tolist() == [2]
    with pytest.raises(ValueError, match="--dates"):
        schema.read(load("day\n01.02.1970\n"))


def test_names_that_differ_only_in_case_stay_apart(load):
    schema = select(load("T,t,y\n5,2,3\n4,6,6\n"), Choice("y")).schema
    assert schema.read(load("t,T\n1,2\n")).to_numpy().tolist() == [[2, 1]]
    with pytest.raises(ValueError, match="one column for both"):
        schema.read(load("t,other\n1,2\n"))


def test_unnamed_columns_cannot_shift(load):
    table = load("5 2 3\n4 6 6\n")
    last = select(table, Choice("3")).schema
    assert last.read(load("7 8\n")).to_numpy().tolist() == [[7, 8]]
    with pytest.raises(ValueError, match="3 columns, not 2"):
        select(table, Choice("1", drop=["3"])).schema.read(load("7 8\n"))


def test_a_first_row_of_categories_is_not_lost_as_a_header(load):
    schema = select(load("red,1\nblue,2\nred,3\n"), Choice("2")).schema
    with pytest.raises(ValueError, match=r"line 1.*--header 0"):
        schema.read(load("red\nblue\n"), [("blue", "red")])
    for new in load("red\nblue\n", header=0), load("colour\nred\nblue\n"):
        assert schema.read(new, [("blue", "red")])["1"].tolist() == ["red", "blue"]


def written(path, table, separator=","):
    with open_writer(path, table, ["prediction"]) as writer:
        writer.write(table, [np.full(len(table), -0.5)])
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=separator))


def test_text_stays_text_and_numbers_stay_numbers(load, tmp_path):
    table = load('=x,prediction,code\n=1+1,-1.50,007\n@a,+2,"\t-2+3"\n+b,-1e3,-\n')
    assert written(tmp_path / "out.csv", table) == [
        ["'=x", "prediction", "code", "prediction_2"],
        ["'=1+1", "-1.50", "007", "-0.5"],
        ["'@a", "+2", "'-2+3", "-0.5"],
        ["'+b", "-1e3", "-", "-0.5"],
    ]


@pytest.mark.parametrize(
    ("cell", "safe"),
    [
        ("\uff1d1+1", "'\uff1d1+1"),
        ("\uff20a", "'\uff20a"),
        ("a;=1+1", "a;'=1+1"),
        ("a\t =1+1;@b", "a\t' =1+1;'@b"),
        ("a\n=1+1", "a\n'=1+1"),
        ("-5;=1+1", "-5;'=1+1"),
        ("a,=1+1", "a,=1+1"),
        ("a=b; -5", "a=b; -5"),
    ],
)
def test_no_formula_starts_where_a_spreadsheet_might_start_a_cell(load, tmp_path, cell, safe):
    table = load(f'x,y\n"{cell}",1\n', separator=",")
    assert written(tmp_path / "out.csv", table)[1] == [safe, "1", "-0.5"]


def test_groups_and_error_bars_are_no_features(load):
    table = load("who,x,sd,y\nb,1,0.5,2\na,3,,\nb,5,0,4\nc,2,0.25,7\n")
    selection = select(table, Choice("y", group="Who", errors="SD"))
    assert (list(selection.x), selection.schema.errors) == (["x"], "sd")
    assert (selection.groups.tolist(), selection.y_error.tolist()) == ([0, 0, 1], [0.5, 0, 0.25])


@pytest.mark.parametrize(
    ("cells", "choice", "message"),
    [
        (["a", "", "b"], Choice("y", group="z"), "line 3.*names no group"),
        (["a", "a", "a"], Choice("y", group="z"), "at least 2 groups"),
        ([1, -1, 1], Choice("y", errors="z"), "line 3: '-1'.*not an error bar"),
        ([1, 1, ""], Choice("y", errors="z"), "line 4.*not an error bar"),
        ([1, 1, 1], Choice("y", errors="y"), "both the target and its errors"),
        ([1, 1, 1], Choice("y", group="y"), "both the target and the group"),
    ],
)
def test_unusable_groups_and_error_bars_are_refused(load, cells, choice, message):
    with pytest.raises(ValueError, match=message):
        select(load(columns(x=[3, 1, 5], z=cells, y=[2, 7, 4])), choice)


def test_no_rows_leave_a_header(load, tmp_path):
    table = load("x,y\n1,2\n").take(np.arange(0))
    assert written(tmp_path / "out.csv", table) == [["x", "y", "prediction"]]


def test_results_follow_the_notation_of_the_input(load, tmp_path):
    rows = written(tmp_path / "out.csv", load("x;größe\n1;-1,5\n"), ";")
    assert rows == [["x", "größe", "prediction"], ["1", "-1,5", "-0,5"]]
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
