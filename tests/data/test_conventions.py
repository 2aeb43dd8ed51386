"""A file has one decimal separator and one day order, in training and at prediction."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from frame_factories import STRICT_FRAME_MARKS

from tango_nb.data.conventions import infer_formats, reinfer_formats
from tango_nb.data.date_parsing import extract_utc_offsets
from tango_nb.data.files import read_table
from tango_nb.data.schema import SchemaOptions, infer_schema, parse_column

pytestmark = [
    *STRICT_FRAME_MARKS,
    pytest.mark.filterwarnings("ignore:Unlike in training", "ignore:Reading"),
]

US_CSV = "ordered,shipped,weight\n11/02/2023,11/27/2023,515.75\n04/06/2023,04/21/2023,44\n"
GERMAN_CSV = "ordered;shipped;weight\n02.11.2023;27.11.2023;515,75\n"
SEMICOLON_US_CSV = US_CSV.replace(",", ";")


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(content, **options):
        (tmp_path / "t.csv").write_text(content, encoding="utf-8")
        return read_table(tmp_path / "t.csv", **options)

    return write_and_read


def parse_first_row(frame, formats):
    values = [parse_column(frame[name], formats[name])[0] for name in formats]
    return [str(value)[:10] if isinstance(value, np.datetime64) else value for value in values]


def parse_new_row(read_text, training_csv, new_rows, **options):
    formats = infer_schema(read_text(training_csv), SchemaOptions()).formats
    sep = next(character for character in ";\t," if character in new_rows)
    frame = read_text(sep.join(formats) + "\n" + new_rows, **options)
    return parse_first_row(frame, reinfer_formats(frame, formats))


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a;b\n1.119 €;5\n2.738 €;4\n", {}, 1119),
        ("a\tb\n1.119 €\t5\n", {}, 1119),
        ("a;b\n1.119;5\n", {"decimal": ","}, 1119),
        ("a;b\n1,119;5\n", {}, 1.119),
        ("a;b\n1.119;0.5\n", {}, 1.119),
        ("a;b\n1.119;5\n", {"decimal": "."}, 1.119),
        ("a,b\n1.119,5\n", {}, 1.119),
        ('a,b\n1.119,"0,5"\n', {}, 1119),
        ('a,b\n"$1,119",5\n', {}, 1119),
        ("a\tb\n1.250\t5\n950\t4\n", {}, 1250),
        ("a,b\n03/04/2024,25.04.2024\n", {}, "2024-04-03"),
        ("a,b\n03/04/2024,4/25/2024 10:00\n", {}, "2024-03-04"),
        ("a,b\n03/04/2024,5\n", {"dayfirst": True}, "2024-04-03"),
        ("a,b\n04/04/2024,5\n", {}, "2024-04-04"),
    ],
)
def test_infer_formats_uses_dropped_columns_and_separator(
    read_text, content, options, expected, as_text
):
    frame = read_text(content, as_text=as_text, **options)[["a"]]
    formats = infer_formats(frame, {"a": "date" if isinstance(expected, str) else "continuous"})
    assert parse_first_row(frame, formats) == [expected]


@pytest.mark.parametrize(
    ("content", "option"),
    [
        ("a\tb\n1.119\t5\n", "decimal"),
        ('a,b\n"1,119",5\n', "decimal"),
        ("a,b\n1.119 kg,5\n", "decimal"),
        ("a,b\n1.250,5\n950,4\n", "decimal"),
        ("a;b;c\n1.119;0,5;0.5\n", "decimal"),
        ("a,b\n03/04/2024,2024-04-25\n", "dayfirst"),
        ("a,b,c\n03/04/2024,25/04/2024,04/25/2024\n", "dayfirst"),
    ],
)
def test_infer_formats_names_option_for_ambiguous_file(read_text, content, option):
    with pytest.raises(ValueError, match=f"column 'a' could be .* Pass `{option}="):
        infer_schema(read_text(content), SchemaOptions())


def test_read_table_rejects_day_order_that_file_contradicts(read_text):
    with pytest.raises(ValueError, match="`dayfirst=True` contradicts the dates"):
        read_text(US_CSV, dayfirst=True)


@pytest.mark.parametrize(
    ("training_csv", "new_rows", "options"),
    [
        (US_CSV, "2023-02-11,2023-02-25,1250", {}),
        (US_CSV, "11/02/2023,25/02/2023,1250", {}),
        (US_CSV, '02/11/2023,2023-02-25,"1,250"', {}),
        (US_CSV, "11/02/2023,2023-02-25,1250", {"dayfirst": True}),
        (US_CSV, "2023-02-11;2023-02-25;1.250\n2023-02-11;2023-02-25;950", {}),
        (US_CSV, "11.02.23;25.02.23;1.250", {"decimal": ","}),
        (GERMAN_CSV, "11.02.2023;2023-02-25;1.250", {}),
        (GERMAN_CSV, '02/11/2023,02/25/2023,"1,250.0"', {}),
    ],
)
def test_reinfer_formats_follows_new_file(read_text, training_csv, new_rows, options):
    row = parse_new_row(read_text, training_csv, new_rows, **options)
    assert row == ["2023-02-11", "2023-02-25", 1250]


@pytest.mark.parametrize(
    ("training_csv", "new_rows", "option"),
    [
        (US_CSV, "11/02/2023;12/02/2023;1250", "dayfirst"),
        (US_CSV, "11.02.2023,12.02.2023,1250", "dayfirst"),
        (GERMAN_CSV, "2023-02-11,2023-02-25,1.251", "decimal"),
        (SEMICOLON_US_CSV, "2023-02-11;2023-02-25;1.251", "decimal"),
    ],
)
def test_reinfer_formats_names_option_if_new_file_contradicts_training(
    read_text, training_csv, new_rows, option
):
    with pytest.raises(ValueError, match=f"Pass `{option}="):
        parse_new_row(read_text, training_csv, new_rows)


@pytest.mark.parametrize(
    ("training_dates", "new_date", "expected"),
    [
        ("08/17/1941 03/07/1988", "3/25/50", "1950-03-25"),
        ("08/17/1941 03/07/1988", "25-Mar-50", "1950-03-25"),
        ("1941-08-17 1988-03-07", "25.03.01", "2001-03-25"),
        ("2030-08-17 2065-03-07", "3/25/72", "2072-03-25"),
        ("1820-08-17 1899-03-07", "3/25/50", "1850-03-25"),
    ],
)
def test_two_digit_year_takes_century_nearest_training_range(
    read_text, training_dates, new_date, expected
):
    training_csv = "born,n\n" + "".join(f"{date},1\n" for date in training_dates.split())
    assert parse_new_row(read_text, training_csv, f"{new_date},1") == [expected, 1]


def test_reinfer_formats_does_not_follow_codes_against_training(read_text):
    formats = infer_formats(read_text("code;weight\nA;1,5\n"), {"weight": "continuous"})
    with pytest.raises(ValueError, match="Pass `decimal="):
        reinfer_formats(read_text("code;weight\n7.1;1.234\n"), formats)


def test_two_digit_years_in_training_form_one_range():
    frame = pd.DataFrame({"born": ["8/17/41", "1/1/68", "1/1/69", "1/1/99", "1/1/04"]})
    with pytest.warns(UserWarning, match="two-digit years"):
        date_format = infer_formats(frame, {"born": "date"})["born"]
    years = pd.DatetimeIndex(parse_column(frame.born, date_format)).year
    assert years.tolist() == [1941, 1968, 1969, 1999, 2004]


@pytest.mark.parametrize(
    "dtype", [None, object, "string", pd.ArrowDtype(pa.timestamp("us", "America/St_Johns"))]
)
def test_extract_utc_offsets_is_independent_of_dtype(dtype):
    times = pd.Series(pd.to_datetime(["2024-01-01 09:00", None, "2024-07-01 09:00"]))
    times = times.dt.tz_localize("America/St_Johns")
    offsets = extract_utc_offsets(times.astype(dtype or times.dtype))
    assert (offsets / np.timedelta64(1, "h")).tolist() == [-3.5, 0, -2.5]
