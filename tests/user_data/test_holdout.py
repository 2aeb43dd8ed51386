"""The held-out rows of `tango fit` and `my_table`, and the scores that result."""

import numpy as np
import pandas as pd
import pytest

from tango_nb.methods.trees import XGBoostClassifier, XGBoostRegressor
from tango_nb.user_data.dataset import describe_dataset, make_user_dataset
from tango_nb.user_data.folds import make_folds, make_holdout_split
from tango_nb.user_data.predict import fit_dataset
from tango_nb.user_data.scoring import score_frame, score_holdout

pytestmark = [pytest.mark.frames, pytest.mark.filterwarnings("ignore:Ignoring")]


def make_visit_frame(customer_count=600, visit_count=3):
    """Return a panel whose label is random per customer."""
    rng = np.random.default_rng(0)
    customers = pd.DataFrame(rng.normal(size=(customer_count, 3)), columns=["a", "b", "c"])
    customers["customer_id"] = np.arange(customer_count)
    customers["y"] = rng.choice(["no", "yes"], customer_count)
    months = pd.date_range("2024-01-01", periods=visit_count, freq="MS")
    visits = pd.concat([customers.assign(month=month) for month in months], ignore_index=True)
    return visits.assign(basket=rng.normal(size=len(visits)))


def list_splits(dataset):
    return [make_holdout_split(dataset, seed=0), *make_folds(dataset, 2, seed=0)]


def compute_holdout_report(frame, seed=0):
    dataset = make_user_dataset(frame, "y")
    estimator_class = XGBoostRegressor if dataset.task == "regression" else XGBoostClassifier
    return score_holdout(estimator_class(device="cpu"), dataset, make_holdout_split(dataset, seed))


@pytest.mark.parametrize(
    "drop",
    ["customer_id,month,basket", "month", ""],
    ids=["copies", "identifier", "identifier and date"],
)
def test_holdout_auc_of_random_labels_is_near_one_half(drop):
    frame = make_visit_frame().drop(columns=drop.split(","), errors="ignore")
    aucs = [compute_holdout_report(frame, seed).model.score["AUC"] for seed in range(4)]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("name", ["customer_id", "CustomerID", "Patient No.", "user", "uuid"])
@pytest.mark.parametrize("is_dropped", [False, True])
def test_splits_separate_a_repeating_identifier(name, is_dropped):
    frame = make_visit_frame(40).drop(columns="month").rename(columns={"customer_id": name})
    dataset = make_user_dataset(frame, "y", drop=[name] if is_dropped else [])
    assert name not in dataset.X
    for split in list_splits(dataset):
        assert set(frame[name][split.train]).isdisjoint(frame[name][split.test])


def test_splits_separate_copies_that_differ_in_a_row_number():
    frame = make_visit_frame(40)[["a", "y"]].assign(id=range(120))
    for split in list_splits(make_user_dataset(frame, "y", random_split=True)):
        assert set(frame.a[split.train]).isdisjoint(frame.a[split.test])


def test_splits_of_a_panel_separate_times_and_groups():
    frame = make_visit_frame(40, 6).sample(frac=1, random_state=0, ignore_index=True)
    for split in list_splits(make_user_dataset(frame, "y")):
        assert frame.month[split.train].max() < frame.month[split.test].min()
        assert set(frame.customer_id[split.train]).isdisjoint(frame.customer_id[split.test])


@pytest.mark.parametrize(
    ("options", "group_name", "time_name"),
    [
        ({"random_split": True}, None, None),
        ({"group": "customer_id"}, "customer_id", "month"),
        ({"group": "customer_id", "random_split": True}, "customer_id", None),
        ({"time": "month"}, "customer_id", "month"),
        ({"time": "month", "categorical": "customer_id"}, None, "month"),
        ({"drop": "month"}, "customer_id", "month"),
        ({"time": "basket", "drop": "basket", "group": "a"}, "a", "basket"),
        ({"categorical": "customer_id"}, None, "month"),
    ],
)
def test_options_override_the_inferred_split(options, group_name, time_name):
    dataset = make_user_dataset(make_visit_frame(40), "y", **options)
    assert getattr(dataset.groups, "name", None) == group_name
    assert getattr(dataset.times, "name", None) == time_name
    assert set(dataset.X) == set(make_visit_frame(40)) - {"y", group_name, options.get("drop")}


def test_identifier_with_few_values_stays_a_feature():
    frame = pd.DataFrame({"region_id": np.arange(400) % 8}).eval("y = region_id > 3")
    with pytest.warns(UserWarning, match="pass `group='region_id'`"):
        assert compute_holdout_report(frame).model.score["AUC"] == 1


def test_holdout_rmse_of_a_trend_is_that_of_a_forecast():
    months = pd.date_range("2010-01-01", periods=160, freq="MS")
    frame = pd.DataFrame({"month": months, "y": np.arange(160) * 100.5})
    estimator = XGBoostRegressor(device="cpu")
    fit_dataset(estimator, make_user_dataset(frame[:128], "y"))
    later_rmse = score_frame(estimator, frame[128:])[0].model.score["RMSE"]
    holdout_rmse = compute_holdout_report(frame[:128]).model.score["RMSE"]
    assert holdout_rmse == pytest.approx(later_rmse, rel=0.3)


def test_report_shows_that_a_rare_class_is_never_found():
    frame = make_visit_frame(1000, 1).assign(y=np.where(np.arange(1000) < 50, "fraud", "ok"))
    report = compute_holdout_report(frame)
    assert report.model.score["accuracy"] == 0.95 and report.model.score["recall"] == 0
    assert report.model.high["recall"] > 0.2
    assert report.baseline.score["average precision"] == pytest.approx(0.05)
    for expected in ["'fraud': 10 of these 200 rows", "threshold 0.5", "no row of the rarest"]:
        assert expected in report.format("XGBoost")


@pytest.mark.parametrize("template", ["{}", "P-{:04}", "{:05}"])
@pytest.mark.parametrize("is_regression", [False, True])
def test_identifier_is_recognized_by_its_values(template, is_regression):
    frame = make_visit_frame(80).drop(columns="month")
    frame["Kundennummer"] = frame.pop("customer_id").map(template.format)
    if is_regression:
        frame["y"] = frame.pop("a")
    frame = frame.astype(str)
    dataset = make_user_dataset(frame, "y")
    assert "Kundennummer" not in dataset.X and dataset.groups.nunique() == 80
    assert "'Kundennummer' repeats" in str(dataset) and "random_split=True" in str(dataset)
    assert "Kundennummer" in make_user_dataset(frame, "y", random_split=True).X

    estimator = (XGBoostRegressor if is_regression else XGBoostClassifier)(device="cpu")
    fit_dataset(estimator, dataset)
    assert "groups by 'Kundennummer'" in score_frame(estimator, frame)[0].notes[0]


@pytest.mark.parametrize("case", ["smooth effect", "threshold", "category", "copies"])
def test_feature_that_determines_the_target_is_no_identifier(case):
    rng = np.random.default_rng(0)
    age = rng.integers(18, 90, 600)
    frame = pd.DataFrame({"age": age, "x": rng.normal(size=600), "y": age > 50})
    if case == "smooth effect":
        frame["y"] = np.sin(age / 8)
    elif case == "category":
        frame = frame.assign(age=[f"c{value % 20}" for value in age], y=age % 2)
    elif case == "copies":
        frame = pd.concat([frame.assign(age=rng.permutation(600))] * 3)
    assert make_user_dataset(frame, "y").groups is None


@pytest.mark.parametrize(
    ("name", "day_count", "is_sorted", "is_time"),
    [("date_of_birth", 900, True, False), ("d", 18_000, False, False), ("d", 18_000, True, True)],
)
def test_birth_date_does_not_order_the_rows(name, day_count, is_sorted, is_time):
    frame = make_visit_frame(200, 1)[["a", "y"]]
    days = np.random.default_rng(0).integers(day_count, size=200)
    dates = pd.Timestamp("1950") + pd.to_timedelta(np.sort(days) if is_sorted else days, "D")
    dataset = make_user_dataset(frame.assign(**{name: dates}), "y")
    assert (dataset.times is not None) == is_time
    assert (f"`time={name!r}`" in str(dataset)) != is_time


@pytest.mark.parametrize("name", ["customer_id", "month"])
def test_splits_separate_copies_under_another_group_or_time(name):
    frame = make_visit_frame(80)[["a", "b", "y", name]]
    if name == "customer_id":
        frame[name] = np.random.default_rng(0).permutation(frame[name])
    for split in list_splits(make_user_dataset(frame, "y")):
        assert len(split.train) > 10 and len(split.test) > 10
        assert set(frame.a[split.train]).isdisjoint(frame.a[split.test])


def test_identifier_with_twenty_values_groups_only_a_constant_target():
    frame = make_visit_frame(20, 12).drop(columns="month")
    assert make_user_dataset(frame, "y").groups.nunique() == 20
    with pytest.warns(UserWarning, match="pass `group='customer_id'`"):
        assert "customer_id" in make_user_dataset(frame.eval("y = a * basket"), "y").X


def test_report_on_one_class_names_the_absent_class():
    frame = make_visit_frame(200, 1).eval("y = a > 1")
    estimator = XGBoostClassifier(device="cpu")
    fit_dataset(estimator, make_user_dataset(frame, "y"))
    report = score_frame(estimator, frame[~frame.y][:20])[0]
    assert np.isnan(report.model.score["recall"]) and np.isnan(report.model.low["log loss"])
    for expected in ["True: 0 of these 20 rows", "only one class", "intervals are omitted"]:
        assert expected in report.format("XGBoost")


def test_report_warns_if_the_latest_rows_have_one_class():
    days = pd.date_range("2024-01-01", periods=200)
    frame = make_visit_frame(200, 1).assign(month=days, y=np.arange(200) > 80)
    assert "`random_split=True`" in compute_holdout_report(frame).notes[-1]


def test_leakage_warning_suggests_a_numeric_time():
    frame = pd.DataFrame({"year": np.arange(200) // 10 + 2000}).eval("y = year * 1.5")
    assert "pass `time='year'`" in describe_dataset(make_user_dataset(frame, "y"))
