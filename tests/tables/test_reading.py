"""A file as people save it reads as the clean one does, or says why it cannot."""

import datetime as dt
import re
import tracemalloc

import numpy as np
import openpyxl
import pyarrow as pa
import pytest

from phuber_jax.tables import Options, delimited, read_table
from phuber_jax.tables import table as table_module
from phuber_jax.tables.column import Column
from phuber_jax.tables.dates import to_days
from phuber_jax.tables.numbers import to_numbers
from phuber_jax.tables.table import in_chunks, load_table, open_table

CLEAN = "城市,größe,day\nZürich,1.5,2024-01-05\n北京,-2.25,2024-01-13\nOslo,1234.5,2024-02-20\n"
EXPECTED = {
    "城市": ["Zürich", "北京", "Oslo"],
    "größe": [1.5, -2.25, 1234.5],
    "day": [dt.datetime(2024, 1, 5), dt.datetime(2024, 1, 13), dt.datetime(2024, 2, 20)],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


VARIANTS = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   ").replace("\n", " \n "),
    "spaces and decimal commas": EUROPEAN.replace(";", " "),
    "savetxt": "# " + CLEAN.replace(",", " "),
    "stray spaces": CLEAN.replace(",", " , "),
    "spaces after quotes": re.sub(r"([^,\n]+)", r'"\1" ', CLEAN),
    "combining accents": CLEAN.replace("ö", "o\u0308"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "title": "Sizes, by city\n\n" + CLEAN,
    "padded title": "Sizes;;\n;;\n" + EUROPEAN,
    "export details": "Author,Ann\nExported,2024-03-01\nRows,3\n" + CLEAN,
    "separator hint": "sep=;\n" + EUROPEAN,
    "group names": "where,what,what\n" + CLEAN,
    "units": CLEAN.replace("day\n", "day\n,(m),(date)\n"),
    "dashes for units": CLEAN.replace("day\n", "day\n,-,-\n"),
    "day first": CLEAN.replace("2024-01-05", "05/01/2024").replace("2024-01-13", "13/01/2024"),
    "month first": CLEAN.replace("2024-01-05", "1/5/24").replace("2024-01-13", "1/13/24"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_reads_as_the_clean_file(read, variant):
    assert read(VARIANTS[variant]).to_dict("list") == EXPECTED


def test_blanks_after_a_quote_do_not_become_the_separator(read):
    frame = read('x,y\n"a" ,1\n"b ""c"" , d" ,2\n')
    assert frame.to_dict("list") == {"x": ["a", 'b "c" , d'], "y": [1, 2]}


def test_rows_keep_their_line_numbers(read):
    frame = read('Title\n\nname,x,y\n"two\nlines",1,2\n\nb,3,4\nc,5,6\n')
    assert frame.index.tolist() == [4, 7, 8]


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("1.5 2 3\n4 5 6\n", "1 2 3", 2),
        ("1,5;2,5\n3,5;4,5\n", "1 2", 2),
        ("My data\n1 2 3 4 5\n6 7 8 9 0\n", "1 2 3 4 5", 2),
        ("a,1,2\nb,3,4\nc,5,6\n", "1 2 3", 3),
        ("1,,3\n4,5,6\n7,8,9\n", "1 2 3", 3),
        ("0,1,2\n0.5,1,3\n", "0 1 2", 1),
        ("0,1,2\n5,1,3\n", "1 2 3", 2),
        (",x,y\n0,1,2\n1,3,4\n", "1 x y", 2),
        ("land,2019,2020,y\na,1,2,3\nb,4,5,6\n", "land 2019 2020 y", 2),
        ("Author,Ann\n\nx,y\n1,2\n3,4\n5,6\n", "x y", 3),
        ("colour,shape\nred,round\nblue,flat\n", "colour shape", 2),
        ("city\nNew York\nSan Jose\n", "city", 2),
        ("tags,x\na;b,1\nc;d,2\n", "tags x", 2),
        ("x\n1,5\n2,5\n", "x", 2),
        ("when\n2024-01-01 12:00\n2024-01-02 13:00\n", "when", 2),
        ("Report, final\nx,y\n1,2\n3,4\n", "x y", 2),
        ("Title of the data\nx y z\n1 2 3\n4 5 6\n", "x y z", 2),
        ("# made by me\n# x y\n1 2\n3 4\n", "x y", 2),
        ("x\n1\n\n3\n\n", "x", 3),
    ],
)
def test_header_and_rows_are_found(read, content, names, rows):
    frame = read(content)
    assert (list(frame), len(frame)) == (names.split(), rows)


@pytest.mark.parametrize(
    ("cell", "mark", "value"),
    [
        ("1,234.5", ".", 1234.5),
        ("12,34,567", ".", 1234567),
        ("1\u202f234,5", ",", 1234.5),
        ("1'234.5", ".", 1234.5),
        ("\u22121,5E-2", ",", -0.015),
        ("($12.50)", ".", -12.5),
        ("12,5 €", ",", 12.5),
        ("3-", ".", -3),
        ("\uff11\uff12", ".", 12),
        ("15%", ".", 0.15),
        *((cell, ".", np.nan) for cell in ("1,5", "1_000", "inf", "1e999", "1-2", "10²", "0,123")),
    ],
)
def test_number(cell, mark, value):
    np.testing.assert_equal(to_numbers(pa.array([cell]), mark)[0], value)


@pytest.mark.parametrize(
    "cell",
    [
        "1970-01-02T18:00:00Z",
        "1970-01-02 20:30+02:30",
        "02.01.1970 18:00",
        "2/1/70 6:00 PM",
        "2 Jan 1970 18:00",
        "January 2, 1970, 6:00 pm",
        "1970年1月2日 18:00",
        "42:00:00",
    ],
)
def test_date(cell):
    assert to_days(cell, "day-first") == 1.75


@pytest.mark.parametrize(
    "cell",
    [
        *("5 Sept 2024", "5 Sept. 2024", "5. SEPT. 2024", "05-Sept-24", "5 September 24"),
        *("5th September 2024", "5th of September, 2024", "Sept. 5th, 2024", "Sep-05-2024"),
        *("Thursday, September 5, 2024", "Thurs 5 Sept 2024", "05SEP2024", "05/Sep/2024"),
        *("2024-Sep-05", "5\u00a0Sept\u00a02024", "5th Sept 2024 00:00"),
    ],
)
def test_date_with_a_named_month(read, cell):
    frame = read(f'day,y\n"{cell}",1\n1st Oct 2024,2\nSept 2024,3\n')
    assert frame["day"].dt.strftime("%F").tolist() == ["2024-09-05", "2024-10-01", "2024-09-01"]


@pytest.mark.parametrize("cell", ["5 Septic 2024", "31st Sept 2024", "5th", "Sun", "Mars 2020"])
def test_words_that_only_resemble_a_date(cell):
    assert np.isnan(to_days(cell, "day-first"))


@pytest.mark.parametrize(
    ("content", "message", "options", "first"),
    [
        ("x;y\n1.234;1\n2.500;2\n", "line 2: '1.234'.*--decimal", {"decimal": ","}, 1234),
        ('x,y\n"1,234",1\n5,2\n', "line 2: '1,234'.*--decimal", {"decimal": "."}, 1234),
        (
            "x,y\n01/02/2024,1\n03/04/2024,2\n",
            "line 2: '01/02/2024'.*--dates",
            {"dates": "day-first"},
            dt.datetime(2024, 2, 1),
        ),
        ("x,é\n1,2\n".encode("cp1252"), "not utf-8.*--encoding", {"encoding": "cp1252"}, 1),
        ("x,y\n1,2\noops,3\n4,5\n", "line 3: 'oops'.*--missing", {"missing": ["OOPS"]}, 1),
        ('"A" list\nx,y\n1,2\n', "line 1: a quote", {"header": 2}, 1),
    ],
)
def test_doubt_names_the_option_that_settles_it(read, content, message, options, first):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(content, **options)["x"].iloc[0] == first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,y\n\n", "no rows"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "line 3: 3 cells"),
        ("x y z\n1 2 3\n4 5\n6 7 8\n", "line 3: 2 cells"),
        ('x,y\n1,"a\n2,b\n3,c\n', "line 2: a quote"),
        ("x,y\nn.d.,n.d.\n1,2\n3,4\n", "line 2: 'n.d.'"),
        ("1.2,oops,3.4\n1,2,3\n4,5,6\n", "line 1: 'oops'"),
        ('x,y\n1.5,1\n2.5,2\n"3,5",3\n', "line 4: '3,5'"),
        ("id,sex,x,y\n" + "1,M,2,3\n" * 9 + "1A,F,2,3\n", "line 11: '1A'"),
        ("who,x\n" + "a,1\n" * 9 + "John Paul Smith, Jr,3\n", "line 11: 3 cells"),
        ("x,y\n$1,1\n€2,2\n", "line 3: '€2'"),
        ("x,y\n15%,1\n20,2\n", "line 3: '20'.*among percentages"),
        ("x,y\n21:30,1\n1900-01-01 06:00,2\n", "line 2: '21:30'.*has no date"),
        ("x,y\n45292,1\n2024-01-02,2\n45294,3\n", "line 3.*serial numbers"),
        ("x,y\n2024-01-01,1\n2024-02-30,2\n", "line 3.*not a date"),
        ("1," * 20_001, "more than 20,000 columns"),
    ],
    ids=lambda value: value[:20],
)
def test_refusal_names_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("x,y\n9,-999\n", {"missing": "-999"}),
        ("x,y\n9,-999\n", {"missing": [-999]}),
        ("x\ty\n9\t\n", {"separator": "tab"}),
        ('\ufeff"x",y\n9,\n', {"encoding": "UTF8"}),
    ],
)
def test_options_mean_in_python_what_they_do_on_the_command_line(read, content, options):
    np.testing.assert_equal(read(content, **options).to_dict("list"), {"x": [9], "y": [np.nan]})


@pytest.mark.parametrize("name", ["encoding", "separator", "decimal", "dates"])
def test_a_wrong_option_is_named(read, name):
    with pytest.raises(ValueError, match=f"--{name} .*'wrong'"):
        read(CLEAN, **{name: "wrong"})


@pytest.mark.parametrize(
    ("other", "options", "month"),
    [
        ("03.04.2024", {}, 2),
        ("2024-04-03", {}, 2),
        ("03.04.2024", {"dates": "month-first"}, 1),
        ("03.14.2024", {}, 1),
    ],
)
def test_dates_with_points_start_with_the_day_unless_shown_otherwise(read, other, options, month):
    assert read(f"x,y\n01.02.2024,1\n{other},2\n", **options)["x"].iloc[0].month == month


def test_a_header_past_the_end_is_not_blamed_on_the_file(read):
    with pytest.raises(ValueError, match="empty from line 9 on; see --header"):
        read(CLEAN, header=9)


def test_other_columns_settle_the_decimal_mark(read):
    assert read("x;y\n1.234;0,5\n2.500;2\n")["x"].tolist() == [1234, 2500]
    assert read("x;y\n1.234;0.5\n2.500;2\n")["x"].tolist() == [1.234, 2.5]


def test_fractions_may_stand_among_percentages(read):
    frame = read("x,y\n150%,1\n0.2,2\n-999.0,3\n", missing=["-999"])
    np.testing.assert_equal(frame["x"].to_numpy(), [1.5, 0.2, np.nan])


def test_missing_values_and_codes(read):
    frame = read("x,code\n1,007\nN/A,012\n#DIV/0!,100\n-999.0,\n", missing=["-999"])
    np.testing.assert_equal(frame["x"].to_numpy(), [1, np.nan, np.nan, np.nan])
    assert frame["code"].tolist()[:3] == ["007", "012", "100"]


def test_notation_carries_over_to_later_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(table_module, "CHUNK_CELLS", 3)
    monkeypatch.setattr(table_module, "FOOTER_ROWS", 1)
    path = tmp_path / "data.csv"
    path.write_text("x;y;day\n1,5;0.5;13/01/1970\n1.234;1.234;02/01/1970\n")
    with open_table(path, Options()) as (_, parts):
        columns = [[Column(chunk, k) for k in range(3)] for chunk in in_chunks(parts)]
    rows = [[*x.numbers(), *y.numbers(), day.times().item().day] for x, y, day in columns]
    assert rows == [[1.5, 0.5, 13], [1234, 1.234, 2]]


def test_chunks_bound_the_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(table_module, "CHUNK_CELLS", 1000)
    monkeypatch.setattr(delimited, "BLOCK", 10_000)

    def peak(rows):
        path = tmp_path / "long.csv"
        path.write_text("x,y\n" + "1.5,2.5\n" * rows)
        before = pa.total_allocated_bytes()
        tracemalloc.start()
        with open_table(path, Options()) as (_, parts):
            sizes = [
                (len(chunk), pa.total_allocated_bytes() - before) for chunk in in_chunks(parts)
            ]
        lengths, held_by_arrow = zip(*sizes, strict=True)
        assert sum(lengths) == rows
        size = tracemalloc.get_traced_memory()[1] + max(held_by_arrow)
        tracemalloc.stop()
        return size

    assert peak(100_000) < 1.2 * peak(10_000)


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Data")
    for row in [["Sizes"], [], list(EXPECTED), *zip(*EXPECTED.values(), strict=True)]:
        sheet.append(row)
    other = book.create_sheet("Other")
    for row in [["x", "typed"], [1.234, "1,5"], [2.345, "1.002,5"]]:
        other.append(row)
    book.save(path := tmp_path / "data.XLSX")
    frame = read_table(path)
    assert (frame.to_dict("list"), frame.index.tolist()) == (EXPECTED, [4, 5, 6])
    assert read_table(path, sheet="other").to_numpy().tolist() == [[1.234, 1.5], [2.345, 1002.5]]
    with pytest.raises(ValueError, match="Did you mean 'Data'"):
        read_table(path, sheet="Dta")
    with pytest.raises(ValueError, match=r"no column 'typed'.*sheet 'Data'; --sheet"):
        load_table(path, Options()).file.find("typed")


def test_a_point_in_a_workbooks_text_may_group_thousands(tmp_path):
    def saved(*row):
        book = openpyxl.Workbook()
        book.active.append(["x", "y", "z"])
        book.active.append(row)
        book.save(path := tmp_path / "data.xlsx")
        return path

    assert read_table(saved("1.234", "2,5", 1.234)).to_numpy().tolist() == [[1234, 2.5, 1.234]]
    assert read_table(saved("1.234", "2.5", 1.234)).to_numpy().tolist() == [[1.234, 2.5, 1.234]]
    with pytest.raises(ValueError, match=r"'1\.234'.*--decimal"):
        read_table(saved("1.234", "2,5", 0.5))
    assert read_table(saved("1.234", "2,5", 0.5), decimal=",")["x"].tolist() == [1234]


@pytest.mark.parametrize("name", ["data.xlsx", "data.xls"])
def test_damaged_workbook(read, name):
    with pytest.raises(ValueError, match="damaged"):
        read(CLEAN, name)


@pytest.mark.parametrize(
    ("raw", "clean"),
    [
        ("airfoil_self_noise.dat", "airfoil.csv"),
        ("Concrete_Data.xls", "concrete.csv"),
        ("yacht_hydrodynamics.data", "yacht.csv"),
    ],
)
def test_published_files_equal_their_clean_copies(data_dir, raw, clean):
    expected = np.loadtxt(data_dir / "uci" / clean, delimiter=",", skiprows=1)
    np.testing.assert_array_equal(read_table(data_dir / "raw" / raw), expected)
