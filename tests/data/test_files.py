"""Each variant of a file gives the reference table, or an error that names the cause."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from frame_factories import STRICT_FRAME_MARKS
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tango_nb.data import encoders
from tango_nb.data.files import read_table, to_csv, write_table
from tango_nb.data.preprocessing import Preprocessor

pytestmark = [*STRICT_FRAME_MARKS, pytest.mark.filterwarnings("ignore:Skipping")]

REFERENCE_CSV = """\
city,zip,day,amount,n
Zürich,00501,2024-01-31,1234.5,1
São Paulo,10001,2024-02-01,,2
None,10001,2023-12-25,-7.25,3
Zürich,02134,2023-03-04,0.5,4
Oslo,02134,2023-03-04,12,5
"""
REFERENCE_LINES = REFERENCE_CSV.splitlines()
GERMAN_CSV = """\
Bericht 2024;;;;
;;;;
city;zip;day;amount;n
Zürich;00501;31.01.2024;1.234,50 €;1
São Paulo;10001;01.02.2024;;2
None;10001;25.12.2023;-7,25 €;3
Zürich;02134;04.03.2023;0,50 €;4
Oslo;02134;04.03.2023;12,00 €;5
Summe;;;1.239,75 €;15
"""
CSV_VARIANTS = {
    "bom and crlf": REFERENCE_CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": REFERENCE_CSV.replace("\n", "\r"),
    "utf-16 with tabs": REFERENCE_CSV.replace(",", "\t").encode("utf-16"),
    "german excel": GERMAN_CSV.encode("cp1252"),
    "decomposed accents": REFERENCE_CSV.replace("ü", "u\u0308").replace("o P", "o\xa0P"),
    "padding": REFERENCE_CSV.replace(",", " , ").replace("Oslo", "Oslo\0"),
    "blank rows": "\n\n" + REFERENCE_CSV.replace("None", "\n,,,,\n  \nNone") + "\n,,,,\n",
    "title and footnote": f"Sales\nExported,2024-05-01\n\n{REFERENCE_CSV}Source: our shop\n",
    "sep line": "sep=|\n" + REFERENCE_CSV.replace(",", "|"),
    "group names": "Place,,When,Money,\n" + REFERENCE_CSV,
    "trailing separator": REFERENCE_CSV.replace("\n", ",\n"),
    "trailing separator in rows only": REFERENCE_LINES[0]
    + "\n"
    + ",\n".join([*REFERENCE_LINES[1:], ""]),
    "dollars": REFERENCE_CSV.replace("1234.5", '"$1,234.50"').replace("-7.25", "($7.25)"),
    "r": REFERENCE_CSV.replace(",,", ",NA,"),
    "units": REFERENCE_CSV.replace("n\n", "n\n,,,EUR,pieces\n", 1),
    "dashes for units": REFERENCE_CSV.replace("n\n", "n\n,,,-,-\n", 1),
    "units in every column": REFERENCE_CSV.replace("n\n", "n\nname,code,date,[€],m2\n", 1),
    "total in japanese": REFERENCE_CSV + "合計,,,1239.75,15",
    "total without a label": REFERENCE_CSV + ",,,1239.8,",
    "total": REFERENCE_CSV + "TOTAL:,,,1239.75,15",
}


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return write_and_read


def assert_matches_reference(frame):
    expected = pd.DataFrame(
        {
            "city": ["Zürich", "São Paulo", "None", "Zürich", "Oslo"],
            "zip": ["00501", "10001", "10001", "02134", "02134"],
            "day": pd.to_datetime(["2024-01-31", "2024-02-01", "2023-12-25", *["2023-03-04"] * 2]),
            "amount": [1234.5, np.nan, -7.25, 0.5, 12],
            "n": [1, 2, 3, 4, 5],
        }
    )
    actual_fit, expected_fit = Preprocessor().fit(frame), Preprocessor().fit(expected)
    assert (actual_fit.kinds_, actual_fit.categories_) == (
        expected_fit.kinds_,
        expected_fit.categories_,
    )
    assert get_scalers(actual_fit) == get_scalers(expected_fit)
    assert_allclose(actual_fit.transform(frame).numbers, expected_fit.transform(expected).numbers)
    assert_array_equal(actual_fit.transform(frame).codes, expected_fit.transform(expected).codes)


def get_scalers(preprocessor):
    return {
        name: encoder.scalers
        for name, encoder in preprocessor.get_encoders(encoders.NumericEncoder).items()
    }


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_read_table_gives_reference_table_for_each_variant(read_content, variant, as_text):
    assert_matches_reference(read_content(CSV_VARIANTS[variant], as_text=as_text))


def test_read_table_warns_about_skipped_rows(read_content):
    with pytest.warns(UserWarning) as records:
        read_content(GERMAN_CSV + "Quelle: wir\n")
    messages = " ".join(str(record.message) for record in records)
    assert all(text in messages for text in ["Bericht 2024", "Summe", "Quelle: wir"])
    with pytest.warns(UserWarning, match="header missing"):
        read_content("1.5,2\n2.5,3\n")


def test_read_table_keeps_category_named_total(read_content):
    assert len(read_content("loss,n\nTotal,1\nPart,2\nTotal,3\n")) == 3
    assert len(read_content("loss,n\nTotal,1\n")) == 1
    assert len(read_content("loss,car\nNo,a\nPart,b\nTotal,c\n")) == 3


def test_read_table_names_unnamed_index_column(read_content):
    for header in '"","a","b"', '"a","b"':
        frame = read_content(header + '\n"1",5,"x"\n"2",6,"y"\n')
        assert frame.to_dict("list") == {"column_1": [1, 2], "a": [5, 6], "b": ["x", "y"]}


def test_read_table_converts_to_numbers_only_if_lossless(read_content):
    frame = read_content("a;b;c;d;e;f\n007;1.234;1.5;7;12345678901234567891;NA\n")
    assert frame.iloc[0].tolist() == ["007", "1.234", 1.5, 7, "12345678901234567891", "NA"]
    assert frame.d.dtype == np.int64
    assert read_content("a,b\n1.10,7\n", as_text=True).iloc[0].tolist() == ["1.10", "7"]


def test_read_table_infers_dtype_from_all_rows(read_content):
    frame = read_content("a;b;c\n" + "1;1.234;1\n" * 3000 + "1,5;1.5;007\n")
    assert frame.iloc[-1].tolist() == ["1,5", 1.5, "007"]
    assert Preprocessor().fit(frame[["a", "b"]]).get_formats()["a"].decimal_separator == ","


def test_read_table_accepts_one_column_or_no_rows(read_content):
    assert read_content("a\n1\n2\n").a.tolist() == [1, 2]
    assert read_content("a,b\n").shape == read_content("a,b").shape == (0, 2)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "'t.csv'. The file has no data"),
        (",,\n,,\n", {}, "The file has no data"),
        (REFERENCE_CSV + "Rome,1", {}, "'Rome,1' doesn't have the header's 5 cells"),
        (REFERENCE_CSV.replace("1234.5", "1,234.5"), {}, "Zürich.*5 cells"),
        (REFERENCE_CSV.replace("None", '"None'), {}, "unclosed quote"),
        (REFERENCE_CSV.replace(",3\n", ',"3\n'), {}, "unclosed quote"),
        (REFERENCE_CSV.replace("São Paulo", '"').replace("None", '"'), {}, "Line 3.*quote"),
        (REFERENCE_CSV, {"encoding": "ascii"}, "not in the encoding 'ascii'"),
        (REFERENCE_CSV, {"encoding": "klingon"}, "not in the encoding 'klingon'"),
        (REFERENCE_CSV, {"sep": "::"}, "`sep` must be one character.*'::'"),
        (REFERENCE_CSV, {"sheet": "a"}, "Only a workbook"),
        (REFERENCE_CSV, {"name": "t.xlsx"}, "Can't read 't.xlsx'"),
        (REFERENCE_CSV, {"name": "t.parquet"}, "Can't read 't.parquet'"),
        (json.dumps([{"a": 1}]), {"name": "t.json"}, "Convert the .json file"),
        (bytes(range(256)) * 9, {}, "not text"),
    ],
    ids=range(15),
)
def test_read_table_rejects_malformed_file(read_content, content, options, message):
    with pytest.raises(ValueError, match=message):
        read_content(content, **options)


def test_read_table_options_override_detection(read_content):
    frame = read_content("город:n\nОмск:1\n".encode("cp1251"), sep=":", encoding="cp1251")
    assert frame.to_dict("list") == {"город": ["Омск"], "n": [1]}


@pytest.mark.parametrize("as_text", [False, True])
def test_read_table_reads_parquet_and_workbooks(read_content, tmp_path, as_text):
    frame = read_content(REFERENCE_CSV).astype({"day": "M8[ns]"})
    frame.set_index("city").to_parquet(tmp_path / "t.parquet")
    assert_matches_reference(read_table(tmp_path / "t.parquet", as_text=as_text))
    with pd.ExcelWriter(path := tmp_path / "t.XLSX", engine="openpyxl") as writer:
        pd.DataFrame(["Sales"]).to_excel(writer, sheet_name="data", index=False, header=False)
        frame.to_excel(writer, sheet_name="data", index=False, startrow=2, startcol=1)
        frame.to_excel(writer, sheet_name="copy", index=False)
    assert_matches_reference(read_table(path, sheet="data", as_text=as_text))
    with pytest.raises(ValueError, match="'data', 'copy'. Select one with `sheet`"):
        read_table(path)
    with pytest.raises(ValueError, match="Did you mean 'data'"):
        read_table(path, sheet="Data")


@given(st.lists(st.text('ab,;"é\n 1', min_size=1).map(lambda s: f"x{s}x"), min_size=1, max_size=6))
def test_write_table_round_trips_text(tmp_path_factory, values):
    frame = pd.DataFrame({"text": values, "n": range(len(values)), "m": 0.5})
    for suffix in "csv", "tsv", "parquet":
        write_table(frame, path := tmp_path_factory.mktemp("out") / f"t.{suffix}")
        assert read_table(path).to_dict("list") == frame.to_dict("list")


def test_to_csv_escapes_formulas():
    values = ["=1+1", "+A1", "-1+1", "@x", "\t=1", "-1.5", None]
    lines = to_csv(pd.DataFrame({"=h": pd.Categorical(values), "n": -1})).decode().splitlines()
    expected = ["'=h,n", *(f"'{value},-1" for value in values[:5]), "-1.5,-1", ",-1"]
    assert lines == expected


@pytest.mark.parametrize(
    ("values", "encoding"),
    [
        (["✓", "x", "✓"], "utf-8"),
        (["°C", "µg/m³", "€", "±", "½"], "cp1252"),
        (["x"] * 60_000 + ["é"], "cp1252"),
    ],
)
def test_read_table_decodes_symbols(read_content, values, encoding):
    content = "a,b\n" + "".join(f"{value},1\n" for value in values)
    assert read_content(content.encode(encoding)).a.tolist() == values


@pytest.mark.parametrize("header", ["Gewicht, kg;Preis, EUR", "Gewicht,kg;Preis,EUR"])
@pytest.mark.parametrize("sep", [";", "\t"])
def test_read_table_keeps_commas_in_column_names(read_content, header, sep):
    frame = read_content(f"{header}\n1,5;2,5\n3,5;4,5\n".replace(";", sep))
    assert list(frame) == header.split(";")
    assert frame.to_numpy().tolist() == [["1,5", "2,5"], ["3,5", "4,5"]]


def test_read_table_preserves_empty_rows(read_content):
    frame = read_content("a,b\n1,2\n,\n\n3,4\n,\nSource: us\n", preserve_rows=True)
    assert_array_equal(frame, [[1, 2], [np.nan, np.nan], [3, 4]])
    assert_array_equal(read_content("a\n1\n\n2\n", preserve_rows=True).a, [1, np.nan, 2])
    assert len(read_content("a,b\n?,?\n1,2\n3,4\n", preserve_rows=True)) == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('n,note\n1,fragile\n2,"\n3,rush\n4,"\n5,none\n', "Line 3: '2,\"' has an unclosed quote"),
        ('a,b,c\r\nx,y,z\r\nx,",z\r\nw,",z\r\n', "Line 3: .* unclosed quote"),
        ('n,size\n1,"big\n2,small\n3,5"\n', "Line 2: .* unclosed quote"),
        ("a,b\nx,1\nNorth\ny,2\n", "Line 3: 'North' doesn't have"),
        ("a,b\n17,1\n18,2\n17\n", "Line 4: '17' doesn't have"),
        ("name,n\nAda,unknown\nBo,1\nCy,2\n", "row below the header, 'Ada', 'unknown'"),
    ],
)
def test_read_table_names_line_that_would_be_lost(read_content, content, message):
    with pytest.raises(ValueError, match=message):
        read_content(content, preserve_rows=True)


def test_read_table_keeps_line_break_in_quoted_text(read_content):
    frame = read_content('address,n\n"12 Main St, Apt 4\n1000 Oslo",3\nx,4\n')
    assert frame.address.tolist() == ["12 Main St, Apt 4\n1000 Oslo", "x"]


@pytest.mark.parametrize("row_count", [12, 12_000])
@pytest.mark.parametrize("averaged", [[], ["change", "age"]])
def test_read_table_skips_sum_row_with_any_label(read_content, row_count, averaged):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "sales": rng.uniform(0, 2000, row_count),
            "change": rng.normal(size=row_count),
            "age": rng.uniform(18, 80, row_count),
        },
        [f"shop {i}" for i in range(row_count)],
    ).rename_axis("shop")
    options = {"sep": ";", "decimal": ",", "float_format": "%.2f"}
    assert len(read_content(frame.to_csv(**options))) == row_count
    frame.loc["Итого за 2024"] = frame.sum().where(~frame.columns.isin(averaged), frame.mean())
    with pytest.warns(UserWarning, match="Skipping the totals row: 'Итого за 2024'"):
        assert len(read_content(frame.to_csv(**options))) == row_count


@pytest.mark.parametrize(
    "rows",
    [
        "x,1,10 y,2,20 z,3,30",
        "x,1,1 y,2,1 z,3,1 x,6,3",
        "2024-01-01,1,1 2024-01-02,2,1 2024-01-03,3,1 2024-01-04,6,3",
        "w,0,0 x,1,0 y,0,0 z,1,0",
    ],
)
def test_read_table_keeps_last_row_that_is_sum_by_chance(read_content, rows):
    assert len(read_content("\n".join(["k,a,b", *rows.split()]))) == len(rows.split())


def test_read_table_fills_vertically_merged_cells(tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    for row in [], [], [None, "region", "rate", "n"], *([None, None, None, n] for n in range(5)):
        sheet.append(row)
    for cells, value in {"B4:B6": "North", "B7:B8": "South", "C5:C8": 0.5}.items():
        sheet[cells[:2]] = value
        sheet.merge_cells(cells)
    workbook.save(tmp_path / "t.xlsx")
    frame = read_table(tmp_path / "t.xlsx")
    assert frame.region.tolist() == ["North"] * 3 + ["South"] * 2
    assert_array_equal(frame.rate, [np.nan, 0.5, 0.5, 0.5, 0.5])
