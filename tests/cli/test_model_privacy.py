"""What can be read back from a model file: no training row, unless the user asks to store them."""

import json
import stat

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from factories import make_estimator
from sklearn.metrics import log_loss

from tango_nb import TangoClassifier, TangoRegressor, load_model
from tango_nb.cli import main
from tango_nb.plus.forest import ForestLearner
from tango_nb.plus.gaussian_process import GaussianProcessLearner
from tango_nb.utils.tensor_files import read_tensor_file

pytestmark = pytest.mark.filterwarnings("ignore:Column ", "ignore:Ignoring ", "ignore:.* too rare")
ROW_COUNT = 267
STRAY_CELL = "ask Ms Lovelace"
OPTIONS = {"default": [], "SF": ["--variant", "SF"], "exact": ["--store-training-rows"]}


def make_patients(row_count=ROW_COUNT):
    "Return rows with distinctive values, and labels that are independent of them."
    rng = np.random.default_rng(0)
    contact_index = np.where(np.arange(row_count) < 30, np.arange(row_count), 30)
    contact_index[30:] += np.arange(row_count - 30) % 20
    birth_times = pd.Timestamp("1950-01-01") + pd.to_timedelta(
        rng.integers(1.5e9, size=row_count), "s"
    )
    frame = pd.DataFrame(
        {
            "born": birth_times.astype(str),
            "account": rng.integers(10**8, 10**9, row_count),
            "salary": rng.lognormal(10.5, 0.5, row_count).round(4).astype(str),
            "contact": [f"person{index}@example.org" for index in contact_index],
            "remark": [f"remark number {index}" for index in range(row_count)],
            "ill": rng.choice(["no", "yes"], row_count),
        }
    )
    frame.loc[5, "salary"] = STRAY_CELL
    return frame


@pytest.fixture(scope="module")
def model_paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("privacy")
    make_patients().to_csv(directory / "patients.csv", index=False)
    paths = {name: directory / f"{name}.tango" for name in OPTIONS}
    for name, path in paths.items():
        arguments = [directory / "patients.csv", "--target", "ill", "--out", path, *OPTIONS[name]]
        result = CliRunner().invoke(main, ["fit", *map(str, arguments), "--device", "cpu"])
        assert result.exit_code == 0, result.output
    return paths


def list_distinctive_values(model, X):
    "Return the values that only one row has: as written, standardized and normalized."
    rows = model.preprocessor_.transform(X)
    days = (pd.to_datetime(X["born"]) - pd.Timestamp(0)) / pd.Timedelta(days=1)
    columns = [days, X["account"], pd.to_numeric(X["salary"], "coerce").fillna(0)]
    names = model.preprocessor_.continuous_
    index = [names.index(name) for name in ("born.elapsed", "account", "salary")]
    columns += list(rows.numbers.T[index])
    if model.variant == "plus":
        batch = model.model_.to_feature_batch(rows)
        columns += list(model.model_.feature_map.normalize_features(batch).T[index].numpy())
    is_imputed = X["salary"] == STRAY_CELL  # its value is the stored median
    return np.column_stack(columns)[~is_imputed].ravel()


def find_leaking_entries(path, values):
    "Return the tensors, and the header, that hold more of `values` than chance explains."
    header, tensors = read_tensor_file(path)
    header_numbers = []
    json.loads(json.dumps(header), parse_float=header_numbers.append)
    is_stored = np.isclose(values[:, None], np.array(header_numbers, float), rtol=1e-10, atol=0)
    keys = ["header"] if is_stored.any() else []
    for key, tensor in tensors.items():
        match_count = np.isin(values.astype(np.float32), tensor.float().numpy()).sum()
        # A weight equals one of `values` in float32 with a probability of about 1e-4.
        if match_count > 2 + tensor.numel() / 1000:
            keys.append(key)
    return keys


def list_dimensions(path):
    "Return the size of every tensor axis, and the length of every list or object in the header."

    def list_lengths(value):
        if not isinstance(value, dict | list):
            return []
        items = value.values() if isinstance(value, dict) else value
        return [len(value), *(length for item in items for length in list_lengths(item))]

    header, tensors = read_tensor_file(path)
    return {*list_lengths(header), *(size for tensor in tensors.values() for size in tensor.shape)}


@pytest.mark.parametrize("name", OPTIONS)
def test_model_file_holds_no_cell_text(name, model_paths):
    content = model_paths[name].read_bytes()
    for text in "example.org", "person", "remark number", STRAY_CELL:
        assert text.encode() not in content
    assert b"salary" in content and b"yes" in content


@pytest.mark.parametrize("name", OPTIONS)
def test_model_file_is_readable_only_by_its_owner(name, model_paths):
    assert stat.S_IMODE(model_paths[name].stat().st_mode) == 0o600


@pytest.mark.parametrize("name", OPTIONS)
def test_model_file_holds_row_values_only_on_request(name, model_paths):
    values = list_distinctive_values(load_model(model_paths[name]), make_patients())
    keys = find_leaking_entries(model_paths[name], values)
    assert bool(keys) == (name == "exact"), keys


@pytest.mark.parametrize("name", OPTIONS)
def test_model_file_has_an_entry_per_row_only_on_request(name, model_paths):
    row_counts = {ROW_COUNT, round(ROW_COUNT * 8 / 9)}  # SF holds out a ninth
    assert bool(list_dimensions(model_paths[name]) & row_counts) == (name == "exact")


@pytest.mark.parametrize("name", OPTIONS)
def test_rare_category_is_recognized_only_on_request(name, model_paths):
    X = make_patients()
    is_known = load_model(model_paths[name]).preprocessor_.transform(X).codes[:, 0] > 0
    assert is_known[30:].all() and is_known[:30].tolist() == [name == "exact"] * 30


@pytest.mark.parametrize("name", ["default", "exact"])
def test_leaves_and_points_summarize_three_rows_unless_rows_are_stored(name, model_paths):
    estimator = load_model(model_paths[name])
    model = estimator.model_
    batch = model.to_feature_batch(estimator.preprocessor_.transform(make_patients()))
    forest = model.get_learner(ForestLearner).forest
    leaf_index = forest.apply(model.feature_map.normalize_features(batch)).flatten()
    leaf_sizes = leaf_index.bincount(minlength=len(forest.feature))[forest.feature < 0]
    process = model.get_learner(GaussianProcessLearner).process
    distances = (process.kernel.scale_inputs(batch)[:, None] - process.points).norm(dim=2)
    is_row_free = name == "default"
    assert (leaf_sizes.min() >= 3) == is_row_free
    assert (len(process.points) <= ROW_COUNT / 3) == is_row_free
    assert (distances.min() > 1e-3) == is_row_free


@pytest.mark.parametrize("name", ["SF", "exact"])
def test_log_loss_on_random_training_labels_is_low_only_with_stored_rows(name, model_paths):
    X = make_patients()
    loss = log_loss(X["ill"], load_model(model_paths[name]).predict_proba(X))
    assert (loss < 0.6) == (name == "exact"), loss


def test_mean_log_loss_on_random_training_labels_is_near_chance():
    "One labeling can be lower, since TANGO+'s stacking weights follow chance patterns."
    X = make_patients()
    labelings = [X.pop("ill") == "yes"]
    labelings += [np.random.default_rng(seed).random(ROW_COUNT) < 0.5 for seed in range(1, 5)]
    losses = [
        log_loss(y, TangoClassifier(device="cpu").fit(X, y).predict_proba(X)) for y in labelings
    ]
    assert np.mean(losses) >= 0.6, losses


@pytest.mark.parametrize("row_count", [73, 151, 613])
@pytest.mark.parametrize("store_training_rows", [False, True])
def test_regressor_file_holds_rows_only_on_request(row_count, store_training_rows, tmp_path):
    X = make_patients(row_count).drop(columns="ill")
    y = np.random.default_rng(1).lognormal(0, 1.5, row_count)
    model = make_estimator("plus", TangoRegressor, 1, store_training_rows=store_training_rows)
    model.fit(X, y).save(path := tmp_path / "model.tango")
    assert (row_count in list_dimensions(path)) == store_training_rows
    z = (model.target_link_.transform(y) - model.target_mean_) / model.target_scale_
    keys = find_leaking_entries(path, np.concatenate([list_distinctive_values(model, X), y, z]))
    assert bool(keys) == store_training_rows, keys


def test_save_requires_a_refit_after_store_training_rows_changes(tmp_path):
    X, path = np.random.default_rng(0).normal(size=(73, 2)), tmp_path / "model.tango"
    model = make_estimator("plus", TangoRegressor, 1, store_training_rows=True).fit(X, X[:, 0])
    with pytest.raises(ValueError, match="store_training_rows=True, got False.*refit first"):
        model.set_params(store_training_rows=False).save(path)
    assert not path.exists()
    model.fit(X, X[:, 0]).save(path)
    assert len(X) not in list_dimensions(path)


def test_forest_determines_the_targets_given_all_training_features(tmp_path):
    "The guide states this limit."
    X, y = np.hsplit(np.random.default_rng(0).normal(size=(60, 4)), [3])
    y = 3 * X[:, 0] + y[:, 0]
    estimator = make_estimator("plus", TangoRegressor, 1, {"n_trees": 30}).fit(X, y)
    estimator.save(tmp_path / "model.tango")
    estimator = load_model(tmp_path / "model.tango")
    model = estimator.model_
    forest = model.get_learner(ForestLearner).forest
    batch = model.to_feature_batch(estimator.preprocessor_.transform(X))
    leaf_index = forest.apply(model.feature_map.normalize_features(batch)).numpy()
    membership = np.zeros((len(forest.feature), len(X)))
    membership[leaf_index, np.arange(len(X))[:, None]] = 1
    parents = np.flatnonzero(forest.feature.numpy() >= 0)
    for node in parents[::-1]:
        membership[node] = membership[node + 1] + membership[int(forest.children_right[node])]
    sizes, values = membership.sum(1), forest.value[:, 0].numpy()
    means = membership / sizes[:, None]
    shrinkage_factor = 1 + estimator.params_["shrinkage"] / sizes[parents]
    steps = (values[parents + 1] - values[parents]) * shrinkage_factor
    z = np.linalg.lstsq(means[parents + 1] - means[parents], steps, rcond=1e-9)[0]
    np.testing.assert_allclose(z * estimator.target_scale_ + estimator.target_mean_, y, atol=1e-4)
