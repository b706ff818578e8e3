"""Where the table lies in a file, and which rows are not data."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest

from phuber_jax.tables import Options, delimited
from phuber_jax.tables import parquet as parquet_module
from phuber_jax.tables.table import load_table


def sample(rows):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "shop": rng.choice(["north", "far east", "Zürich"], rows),
            "x": rng.normal(size=rows).round(2),
            "y": rng.uniform(1, 99, rows).round(1),
        }
    )


PREAMBLES = {
    "prose": "A line of text, and a remark\n" * 150,
    "narrower table": "Survey\n\nstation,height\n" + "a,12\n" * 8 + "\nResults\n",
    "wider table": "Sensors\nid,a,b,c,d\n" + "s,1,2,3,4\n" * 3,
    "padded details": "Author,Ann,\nExported,2024-03-01,\nRows,40,\n,,\n",
    "table set out with blanks": "Calibration\nlow mid high\n1 2 3\n4 5 6\n\n",
    "commented table": "# id,a,b\n# s,1,2\n# t,3,4\n",
}
FOOTERS = {
    "source": "Source: the tills\n",
    "padded source": ",,\nSource: the tills,,\n",
    "commas": "Prices are in euros, rounded, before tax, and provisional\n",
    "apart": "\nCompiled by the office\nand checked\n",
    "footnotes": "* provisional\n(1) Includes the shops that closed in 2023\n",
    "total and source": "Total,1,2\n\nSource: the tills\nsee page 4\n",
    "comment": "# end, of, file\n",
}


@pytest.mark.parametrize("rows", [40, 3000])
@pytest.mark.parametrize(
    ("above", "below"),
    [*((text, "") for text in PREAMBLES.values()), *(("", text) for text in FOOTERS.values())],
    ids=[*PREAMBLES, *FOOTERS],
)
def test_what_surrounds_the_table_is_passed_over(read, above, below, rows):
    frame = sample(rows)
    assert read(above + frame.to_csv(index=False) + below).to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize("separator", [",", ";", " "])
@pytest.mark.parametrize("line", [1, 20, 2000])
def test_a_comment_among_the_rows_is_skipped_and_counted(read, tmp_path, separator, line):
    frame = sample(3000)
    lines = frame.to_csv(index=False, sep=separator).splitlines()
    lines.insert(line, "# the sensor was changed, again, at 12, by us")
    found = read("\n".join(lines))
    assert found.to_dict("list") == frame.to_dict("list")
    assert found.index.tolist() == [n for n in range(2, 3003) if n != line + 1]
    notes = load_table(tmp_path / "data.csv", Options()).file.source.notes
    assert line == 1 or "Skipped 1 comment line, marked with #." in notes


@pytest.mark.parametrize(
    "content",
    [
        "colour,y\n#ff0000,1\n#00ff00,\nblue,3\n#0000ff,4\n",
        "colour\n#ff0000\n#00ff00\n",
        "x,y\n1,2\n#N/A,3\n4,5\n",
        "name,x,y\nann,1,2\nbob,3,4\nMary Ann van Dyke,,\n",
        "name,x,y\nann,1,2\nbob,3,4\n\ncy,,5\n",
        "name,x,y\nann,1,2\nbob,3,4\n\ncy,,\n",
        "name,x,y\nann,1,2\nbob,3,4\n*cy,,5\n",
        "name,code,more\na,b,c\nd,e,f\ng,h,i\nIsles: the far north,x,\n",
        "a,b,c,y\n" + "-1,1,-1,55.2\n1,-1,1,65\n1,1,-1,58.3\n-1,-1,1,61.9\n" * 2 + "0,0,0,60.1\n",
    ],
)
def test_rows_that_only_resemble_comments_notes_or_totals_are_data(read, content):
    assert len(read(content)) == len(list(filter(None, content.splitlines()))) - 1


@pytest.mark.parametrize("rows", [12, 3000])
@pytest.mark.parametrize("label", ["#{}", "#a{}", "# {}", "#tag", "#{} Main Street"])
@pytest.mark.parametrize(("head", "ends"), [("", [""]), (",", [","]), (",note", ["", ",late"])])
def test_a_label_may_start_with_a_number_sign(read, rows, label, head, ends):
    labels = [label.format(n) for n in range(rows)]
    lines = (f"{text},{n},2.5{ends[n % len(ends)]}\n" for n, text in enumerate(labels))
    assert read(f"order,x,y{head}\n" + "".join(lines))["order"].tolist() == labels


@pytest.mark.parametrize("row", ["#1003,4,5", "# 1003,4,5", "#1003,4", "#1003,oops,", "#1003"])
def test_a_number_sign_before_a_number_is_a_stray_and_no_comment(read, row):
    with pytest.raises(ValueError, match=r"line 5: '# ?1003'.*not a number"):
        read("order,x,y\n" + "1,2,3\n" * 3 + row + "\n" + "1,2,3\n" * 9)


@pytest.mark.parametrize(
    ("above", "header"),
    [
        ("Survey,2024 wave,final\n\n# of rooms,x,y\n", "# of rooms"),
        ("Survey\n# of rooms,x,y\n", "# of rooms"),
        ("# by Ann, Bob, Cy\nrooms,x,y\n", "rooms"),
        ("rooms,x,y\n# by Ann, Bob, Cy\n", "rooms"),
    ],
)
def test_a_header_may_start_like_a_comment(read, above, header):
    frame = read(above + "1,2.5,3\n" * 9)
    assert (list(frame), len(frame)) == ([header, "x", "y"], 9)


@pytest.mark.parametrize(
    ("early", "odd", "late"),
    [
        ("s,1.5,", "s,n.d.,sensor down", "s,2.5,"),
        ("s,1.5,2", "\ns,n.d.,broken", "s,2.5,3"),
        ("s,1.5,", "s,n.d.,broken", "s,2.5,3"),
        ("s,1.5,2", "s,n.d.", "s,2.5,3"),
    ],
)
def test_a_row_with_words_never_replaces_the_header(read, early, odd, late):
    content = "site,y,z\n" + f"{early}\n" * 4 + f"{odd}\n" + f"{late}\n" * 30
    with pytest.raises(ValueError, match=r"'n.d.' in column 'y'.*--missing.*--header"):
        read(content)
    assert len(read(content, missing=["n.d.", "broken"])) == 35


@pytest.mark.parametrize("rows", [40, 3000])
def test_a_preamble_that_could_be_the_tables_first_rows_needs_the_option(read, rows):
    frame = sample(rows)
    content = "Sensors\n\nkind,low,high\na,1,2\nb,3,4\n\n" + frame.to_csv(index=False)
    with pytest.raises(ValueError, match=r"line 7.*--header"):
        read(content)
    assert read(content, header=7).to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize("rows", [40, 3000])
@pytest.mark.parametrize(
    ("note", "below"),
    [
        ("Note: forecast from here,,", "m1,3.2,\n" * 10),
        ("\nSecond batch of samples,,", "m1,,3.2\n"),
        ("\nCompiled by the office", "Rows,40\n"),
        ("Source: the tills", "*m1,3.2\n"),
    ],
)
def test_rows_below_a_note_that_could_be_data_need_the_option(read, rows, note, below):
    content = sample(rows).to_csv(index=False) + f"{note}\n{below}"
    last = content.count("\n")
    above = last - below.count("\n") - 1
    with pytest.raises(ValueError, match=f"could be data.*--lines :{above} or :{last}"):
        read(content)
    assert len(read(content, lines=f":{above}")) == rows
    assert read(content, lines=f":{last}").index[-1] == last


def test_rows_of_categories_below_a_note_could_be_data(read):
    with pytest.raises(ValueError, match="line 23: this could be data"):
        read("name,kind,y\n" + "a,red,1\n" * 20 + "Note: to be predicted,,\nb,blue,\n")


def test_a_header_of_mostly_numbers_needs_the_option(read):
    content = "400.5,401,402,403,fat\n1,2,3,4,5\n5,4,3,2,1\n"
    with pytest.raises(ValueError, match=r"line 1: 'fat'.*--header"):
        read(content)
    assert list(read(content, header=1)) == ["400.5", "401", "402", "403", "fat"]


def test_two_tables_of_one_size_need_the_option(read):
    content = "a,b\n1,2\n3,4\n5,6\n\nx,y\n7,8\n9,1\n2,3\n"
    with pytest.raises(ValueError, match=r"line 6.*--lines"):
        read(content)
    assert read(content, lines=":4").to_dict("list") == {"a": [1, 3, 5], "b": [2, 4, 6]}
    assert read(content, lines="6:").to_dict("list") == {"x": [7, 9, 2], "y": [8, 1, 3]}
    assert read(content, lines="7:8", header=0).index.tolist() == [7, 8]


def test_a_last_line_that_is_given_is_data(read):
    content = "shop,y\nEsso,1\nShell,2\nTotal,4\n"
    assert (len(read(content)), len(read(content, lines=":4"))) == (2, 3)


def test_a_total_is_known_by_the_sums_of_all_the_blocks(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 5000)
    frame = sample(3000)
    total = f",{frame['x'].sum():.2f},{frame['y'].sum():.1f}\n"
    assert len(read(frame.to_csv(index=False) + total)) == 3000


@pytest.mark.parametrize(
    ("first", "names"),
    [
        ("Country,Code,1990,1991", "Country Code 1990 1991"),
        ("Source,Bank\n\nCountry,Code,1991,1990", "Country Code 1991 1990"),
        ("Peru,PER,1990,7.5", "1 2 3 4"),
    ],
)
def test_years_may_head_columns(read, first, names):
    frame = read(first + "\nChad,TCD,1.5,2.5\nFiji,FJI,3,4\nMali,MLI,1995,2001\nOman,OMN,5,6\n")
    assert list(frame) == names.split()


@pytest.mark.parametrize("rows", [40, 3000])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_quoted_cells_may_hold_line_breaks(read, monkeypatch, rows, separator):
    monkeypatch.setattr(delimited, "BLOCK", 5000)
    frame = sample(rows).assign(shop="12 High Street\nLeeds\nLS1 4AB\nUK")[["x", "shop", "y"]]
    found = read(frame.to_csv(index=False, sep=separator))
    assert found.to_dict("list") == frame.to_dict("list")
    assert found.index.tolist() == list(range(2, 4 * rows, 4))


@pytest.mark.parametrize(
    "line",
    [
        *('"a, ""b""",1,2', ' a , 1 ,"2" ', 'a, "1",2', '5" pipe,1,2', "a,1", "a,1,2,", "", ",,"),
        *("a,1,2,3", '"a,1,2', '"a"b,1,2', "a,oops,2", "a,NA,", "a,inf,1", "a\0,1,2"),
    ],
)
def test_a_line_reads_alike_among_the_first_rows_and_in_a_later_block(read, line):
    def outcome(rows):
        try:
            frame = read("shop,x,y\n" + "s,1.5,2\n" * rows + line + "\n" + "s,1.5,2\n" * 99)
        except ValueError as error:
            return str(error).replace(f"line {rows + 2}:", "that line:")
        return frame[rows:].set_axis(frame.index[rows:] - rows).to_csv()

    assert outcome(10) == outcome(1500)


def parquet(frame):
    frame.to_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


SAVED = {
    "unicode.txt": lambda frame: frame.to_csv(index=False, sep="\t").encode("utf-16"),
    "big-endian.txt": lambda frame: ("\ufeff" + frame.to_csv(index=False)).encode("utf-16-be"),
    "data.csv.gz": lambda frame: gzip.compress(frame.to_csv(index=False).encode()),
    "data.csv.bz2": lambda frame: bz2.compress(frame.to_csv(index=False).encode()),
    "data.csv.xz": lambda frame: lzma.compress(frame.to_csv(index=False).encode()),
    "data.parquet": parquet,
}


@pytest.mark.parametrize("name", SAVED)
def test_other_formats_need_no_option(read, name):
    frame = sample(3000)
    assert read(SAVED[name](frame), name).to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize("name", [name for name in SAVED if name.startswith("data")])
def test_a_file_that_was_cut_short_is_refused(read, name):
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        read(SAVED[name](sample(3000))[:-200], name)


def test_an_archive_is_called_one(read):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data.csv", sample(40).to_csv())
    with pytest.raises(ValueError, match="ZIP archive"):
        read(buffer.getvalue(), "data.csv.zip")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_a_mark_needs_the_option(read, encoding):
    content = "x\ty\n1\t2\n".encode(encoding)
    with pytest.raises(ValueError, match=f"line 1: a NUL.*--encoding.*{encoding}"):
        read(content)
    assert read(content, encoding=encoding).to_dict("list") == {"x": [1], "y": [2]}


MONTHS = pd.date_range("2024-01-01", periods=5, freq="MS")


@pytest.mark.parametrize(
    ("index", "name", "values"),
    [
        (pd.RangeIndex(2000, 2010, 2, name="year"), "year", range(2000, 2010, 2)),
        (pd.Index([5, 3, 9, 1, 2], name="key"), "key", [5, 3, 9, 1, 2]),
        (MONTHS, "2", MONTHS),
        (MONTHS.to_period("M").rename("month"), "month", MONTHS),
    ],
)
def test_a_parquet_index_from_pandas_is_a_column(read, monkeypatch, index, name, values):
    monkeypatch.setattr(parquet_module, "_BLOCK_CELLS", 2)
    found = read(parquet(pd.DataFrame({"y": range(5)}, index)), "data.parquet", lines="2:")
    assert found.to_dict("list") == {"y": [1, 2, 3, 4], name: list(values)[1:]}


def test_parquet_periods_are_their_first_days(read):
    frame = pd.DataFrame({"quarter": pd.PeriodIndex(["2024Q2", None], freq="Q")})
    found = read(parquet(frame), "data.parquet")
    assert found["quarter"].tolist() == [pd.Timestamp("2024-04-01"), pd.NaT]


def test_parquet_columns_keep_their_values(read):
    times = pd.to_datetime(["2024-01-05 06:30:00.250", None, "2024-07-01 00:00:00.000"])
    frame = pd.DataFrame(
        {
            "x": [1.234, np.nan, 0.1 + 0.2],
            "when": times.as_unit("ns"),
            "zoned": times.tz_localize("Europe/Oslo"),
            "wait": pd.to_timedelta(["54h", None, "-1h"]),
            "code": pd.Categorical(["007", "012", "007"]),
            "list": [["a"], None, []],
        },
        index=[5, 3, 9],
    )
    found = read(parquet(frame), "data.parquet")
    assert (list(found), found.index.tolist()) == (list(frame), [1, 2, 3])
    np.testing.assert_array_equal(found["x"], frame["x"])
    assert found["when"].tolist() == times.tolist()
    assert found["zoned"].dt.strftime("%H").dropna().tolist() == ["05", "22"]
    assert (found["wait"] - pd.Timestamp(0)).tolist() == frame["wait"].tolist()
    assert found["code"].tolist() == ["007", "012", "007"]
    assert read(parquet(frame), "data.parquet", lines="2:2").index.tolist() == [2]
