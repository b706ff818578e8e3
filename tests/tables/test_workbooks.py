"""A sheet reads as it is shown."""

import datetime as dt

import numpy as np
import openpyxl
import pandas as pd
import pytest

from phuber_jax.cli.selection import Choice, select
from phuber_jax.tables import Options, read_table, workbook
from phuber_jax.tables.table import open_table


@pytest.fixture
def sheet():
    return openpyxl.Workbook().active


@pytest.fixture
def save(sheet, tmp_path):
    def save(*rows):
        for row in rows:
            sheet.append(row)
        sheet.parent.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return save


def selected(path, **choice):
    with open_table(path, Options()) as (file, parts):
        return select(file, parts, Choice("y", **choice))


def test_formulas_without_results_are_refused_where_they_are_used(save):
    path = save(["x", "twice", "y"], *([n * n, f"=A{n}*2", 1] for n in (2, 3, 4)), ["Total", "=B2"])
    with pytest.raises(ValueError, match=r"line 2.*'twice' is a formula that was never computed"):
        selected(path)
    assert selected(path, drop=["twice"]).x.to_dict("list") == {"x": [4, 9, 16]}


@pytest.mark.parametrize("computed", [True, False])
def test_a_stored_zero_is_a_result_only_beside_other_results(tmp_path, computed):
    xlsxwriter = pytest.importorskip("xlsxwriter")  # a GPU image may lack it
    with xlsxwriter.Workbook(path := tmp_path / "data.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "y"])
        for x in range(3):
            sheet.write(x + 1, 0, x)
            sheet.write_formula(x + 1, 1, f"=A{x + 2}*2", None, 2 * x * computed)
    if computed:
        assert read_table(path)["y"].tolist() == [0, 2, 4]
    else:
        with pytest.raises(ValueError, match="never computed"):
            read_table(path)


def test_a_merged_value_stands_in_each_of_its_rows(sheet, save):
    save(["Sales by region"], ["y", "region"], [1, "north"], [2], [3], [4, "south"], [5], [7])
    for cells in "A1:B1", "B3:B5", "B6:B7":
        sheet.merge_cells(cells)
    assert read_table(save())["region"].fillna("").tolist() == [*["north"] * 3, *["south"] * 2, ""]


@pytest.mark.parametrize("form", ["[h]:mm:ss", "[mm]:ss", "h:mm"])
def test_durations_may_last_over_a_day(sheet, save, form):
    hours = [6, 24, 30.5, 1500]
    save(["wait", "y"], *([wait / 24, 1] for wait in hours))
    for cell in sheet["A"]:
        cell.number_format = form
    assert selected(save()).x["wait"].tolist() == [dt.timedelta(hours=wait) for wait in hours]


@pytest.mark.parametrize(("form", "first"), [("00000", "00123"), ("000\\-000", "000-123")])
def test_a_format_that_pads_with_zeros_makes_codes(sheet, save, form, first):
    save(["zip", "y"], [123, 1], [98765, 2])
    for cell in sheet["A"]:
        cell.number_format = form
    assert read_table(save())["zip"].iloc[0] == first


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "#N/A"])
def test_error_values_are_missing(save, error):
    x = selected(save(["x", "c", "y"], [error, error, 1], *[[2.5, "red", 2]] * 2)).x
    np.testing.assert_equal(x["x"].to_numpy(), [np.nan, 2.5, 2.5])
    assert pd.isna(x["c"]).tolist() == [True, False, False]


def test_short_rows_whose_label_starts_with_a_number_sign_are_data(save):
    rows = ([f"#{n}", n, 2.5, "late"][: 3 + (n % 3 == 0)] for n in range(12))
    assert read_table(save(["order", "x", "y", "note"], *rows))["x"].tolist() == list(range(12))


def test_hidden_rows_are_read_and_counted(sheet, save):
    sheet.row_dimensions[3].hidden = sheet.row_dimensions[4].hidden = True
    selection = selected(save(["x", "y"], [1, 5], [2, 6], [3, 7], [4, 9]))
    assert selection.y.tolist() == [5, 6, 7, 9]
    assert "2 hidden rows" in selection.table.file.source.notes[0]


def test_an_xls_sheet_reads_as_an_xlsx_one_does(tmp_path):
    xlwt = pytest.importorskip("xlwt")  # a GPU image may lack it
    sheet = (book := xlwt.Workbook()).add_sheet("Data")
    forms = {"zip": "00000", "wait": "[h]:mm", "day": "dd/mm/yy", "y": "General"}
    for k, (name, form) in enumerate(forms.items()):
        for row, value in enumerate([name, *[[123, 1.25, 45292, 2.5][k]] * 3]):
            sheet.write(row, k, value, xlwt.easyxf(num_format_str=form))
    sheet.write(0, 4, "region")
    sheet.write_merge(1, 3, 4, 4, "north")
    sheet.row(2).hidden = True
    book.save(path := tmp_path / "data.xls")
    selection = selected(path)
    row = ["00123", dt.timedelta(hours=30), dt.datetime(2024, 1, 1), "north"]
    assert selection.x.to_numpy().tolist() == [row] * 3
    assert "1 hidden row" in selection.table.file.source.notes[0]


def test_a_workbook_that_unpacks_past_the_limit_is_refused(save, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNPACKED", 1000)
    with pytest.raises(ValueError, match=r"too large.*limit"):
        read_table(save(["x", "y"], [1, 2]))
