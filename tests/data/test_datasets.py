"""The catalog, and the mirrored datasets against the paper's Tables 15 and 16."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

from tango_nb.data.benchmark_splits import make_paper_split
from tango_nb.data.catalog import (
    BUNDLED,
    load_catalog,
    load_reported_datasets,
    load_reported_scores,
    resolve_dataset_name,
)
from tango_nb.data.datasets import load_dataset
from tango_nb.data.download import find_dataset_path
from tango_nb.data.preprocessing import Preprocessor

CATALOG = load_catalog().set_index("dataset")
REPORTED = load_reported_datasets().set_index("dataset")
MIRRORED = CATALOG.dropna(subset="sha256")


def test_paper_split_gives_reported_training_sizes():
    sizes = MIRRORED.rows.map(lambda n: len(make_paper_split(n)[0]))
    assert len(sizes) == 160
    assert list(sizes.index[sizes != REPORTED.train_rows[sizes.index]]) == ["NATICUSdroid"]


def test_catalog_files_name_the_same_datasets():
    assert list(CATALOG.index) == list(REPORTED.index)
    assert set(CATALOG.index) - set(load_reported_scores().dataset) == {"train_1413_shill-bid"}
    assert CATALOG.differs.notna().equals(CATALOG.match == "near")


def test_resolve_dataset_name_accepts_paper_names():
    for name, reported in REPORTED.paper_name.items():
        assert resolve_dataset_name(reported) == name


@pytest.mark.parametrize("name", ["", "credit", "../credit-g", "sklearn:boston", 7, None])
def test_resolve_dataset_name_rejects_unknown_names(name):
    with pytest.raises(ValueError, match="Unknown dataset"):
        resolve_dataset_name(name)


def test_catalog_loaders_return_copies():
    for read in load_catalog, load_reported_datasets, load_reported_scores:
        frame = read()
        frame.loc[0, "dataset"] = "edited"
        assert read().dataset[0] != "edited"


def test_catalog_lookup_imports_neither_sklearn_nor_torch():
    code = (
        "import sys; from tango_nb.data import catalog, datasets; catalog.expand('all');"
        "datasets.find_dataset_path('credit-g'); assert not {'sklearn', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", BUNDLED)
def test_load_dataset_loads_bundled_datasets(name):
    dataset = load_dataset(name)
    assert (
        len(dataset.X)
        == len(dataset.y)
        == len(dataset.train) + len(dataset.validation) + len(dataset.test)
    )
    assert (dataset.task == "regression") == (name == "sklearn:diabetes")
    assert not dataset.comparable
    assert np.array_equal(dataset.target_transform.transform(dataset.y), dataset.y)


@pytest.mark.parametrize("name", MIRRORED.index)
def test_load_dataset_matches_reported_statistics(mirror, name):
    reported, near = REPORTED.loc[name], CATALOG.match[name] == "near"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dataset = load_dataset(name)
        preprocessor = Preprocessor(pipeline="paper").fit(dataset.X.iloc[dataset.train])
        encoded = preprocessor.transform(dataset.X)
    assert len(caught) == near
    assert dataset.comparable != near
    assert np.isfinite(encoded.numbers).all()
    assert (encoded.codes < preprocessor.cardinalities_).all()

    # The guards against extreme values don't change the standardization of the training rows.
    numbers = dataset.X[preprocessor.continuous_].iloc[dataset.train]
    numbers = numbers.fillna(numbers.median())
    standardized = (numbers - numbers.mean()) / numbers.std(ddof=0).where(
        numbers.nunique() > 1, np.inf
    )
    np.testing.assert_allclose(encoded.numbers[dataset.train], standardized, atol=1e-7)

    if near:
        return
    counts = encoded.numbers.shape[1], encoded.codes.shape[1]
    assert counts == (reported.continuous, reported.categorical)
    y = pd.Series(dataset.target_transform.transform(dataset.y.iloc[dataset.train]))
    if dataset.task == "classification":
        assert y.nunique() == reported.classes
        assert y.value_counts(normalize=True).max() == pytest.approx(
            reported.majority_share, abs=1e-3
        )
    else:
        actual = pd.Series({"mean": y.mean(), "std": y.std(ddof=0), "min": y.min(), "max": y.max()})
        expected = reported[[f"target_{key}" for key in actual.index]].astype(float)
        assert np.nanmax(np.abs(actual.to_numpy() - expected.to_numpy())) < 1e-3


def test_load_dataset_marks_other_seed_as_not_comparable(mirror):
    paper, other = load_dataset("credit-g"), load_dataset("credit-g", seed=1)
    assert paper.comparable and "Seed 1" in other.caveat
    assert set(paper.test) != set(other.test)


def test_load_dataset_partitions_rows_by_numbered_splits(mirror):
    folds = [load_dataset("credit-g", split=split) for split in range(3)]
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(1000))
    for fold in folds:
        assert not fold.comparable and f"Split {fold.split}" in fold.caveat
        assert sorted([*fold.train, *fold.validation, *fold.test]) == list(range(1000))
        assert fold.y.iloc[fold.test].value_counts().min() == 100  # a third of the minority class


@pytest.mark.parametrize("split", ["0-2", 30, -1, "test", True])
def test_load_dataset_rejects_invalid_split(split):
    with pytest.raises(ValueError, match="splits? must"):
        load_dataset("sklearn:iris", split=split)


@pytest.mark.parametrize("name", ["MIC", "in_vehicle_coupon_recommendation"])
def test_load_dataset_encodes_openml_copy_like_the_mirror(mirror, name, monkeypatch, tmp_path):
    expected = load_dataset(name)
    frame = pd.read_parquet(find_dataset_path(name))
    for column in frame.columns[:-1].intersection(frame.select_dtypes(exclude="number").columns):
        strings = ["nan" if pd.isna(value) else str(value) for value in frame[column]]
        frame[column] = pd.Categorical(strings)
    assert (frame == "nan").sum().sum() > 5000
    (tmp_path / "tabarena").mkdir()
    frame.to_parquet(tmp_path / "tabarena" / f"{name}.parquet")
    monkeypatch.setenv("TANGO_DATA", str(tmp_path))
    pd.testing.assert_frame_equal(load_dataset(name).X, expected.X, check_categorical=False)
