"""A semicolon alone does not turn a decimal point into a thousands separator."""

import pytest

from tango_nb import read_table
from tango_nb.data.preprocessing import Preprocessor

pytestmark = pytest.mark.frames


def test_three_decimals_in_semicolon_file_are_ambiguous(tmp_path):
    path = tmp_path / "sensor.csv"
    path.write_text("ph;k\n" + "".join(f"{7 + i / 37:.3f};{i}\n" for i in range(1, 30)))
    with pytest.raises(ValueError, match="'7.027' in column 'ph' could be"):
        Preprocessor().fit(read_table(path))
    assert float(read_table(path, decimal=".")["ph"][0]) == 7.027
