"""`tango fit`, `tango predict` and `tango evaluate`, from file to file."""

import io
import re

import click
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from frame_factories import make_customer_frame, write_german_csv
from numpy.testing import assert_allclose

from tango_nb import load_model
from tango_nb.cli import main

pytestmark = pytest.mark.frames


def invoke_cli(*arguments, exit_code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == exit_code, result.output
    assert isinstance(result.exception, SystemExit | click.ClickException | None)
    return result


def read_predictions(*arguments):
    return pd.read_csv(io.StringIO(invoke_cli("predict", *arguments).stdout), dtype={"id": str})


@pytest.fixture(scope="module")
def fit_result(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fit")
    frame = make_customer_frame()
    frame.loc[:3, "churn"] = ["NO", None, None, "no "]
    file = write_german_csv(frame, directory / "train.csv")
    model = directory / "new" / "model.tango"
    options = "--target CHURN --group family --max-epochs 2 --param dropout=0.2 --param n_trees=9"
    return model, invoke_cli("fit", file, "--out", model, *options.split()).output


def test_fit_reports_its_decisions(fit_result):
    path, output = fit_result
    for expected in [
        "Dropped 2 of 120 rows",
        "'no', 'NO' in 'churn' count as one class",
        "118, in 30 groups by 'family'",
        "classification of 'churn'",
        "Ignored      id",
        "Note: Ignoring 'id'",
        "list it in --categorical",
        "AUC",
        "TANGO+",
        "baseline (class prior)",
        "with 95% intervals",
        "average precision",
        "threshold 0.5",
        "Refitted on all 118 rows",
    ]:
        assert expected in output
    assert "can be recovered" not in output
    model = load_model(path)
    assert list(model.classes_) == ["=yes", "no"] and model.params_["n_trees"] == 9
    assert model.kinds_ == {"Monthly Bill": "continuous", "branch": "categorical", "joined": "date"}


def test_predict_matches_estimator_for_every_file_format(fit_result, tmp_path):
    model = fit_result[0]
    new = make_customer_frame()[::-3]
    expected = load_model(model).predict_proba(new)
    shuffled = new.iloc[:, ::-1].rename(columns={"Monthly Bill": " monthly_bill"})
    shuffled.to_csv(tmp_path / "t.tsv", sep="\t", index=False)
    shuffled.to_parquet(tmp_path / "t.parquet")
    shuffled.to_excel(tmp_path / "t.xlsx", index=False)
    write_german_csv(shuffled, tmp_path / "t.csv")
    for file in list(tmp_path.iterdir()):
        result = read_predictions(model, file, "--keep", "id")
        assert list(result) == ["id", "prediction", "probability_=yes", "probability_no"]
        assert list(result.id) == list(new.id)
        assert list(result.prediction) == [["'=yes", "no"][c] for c in expected.argmax(1)]
        assert_allclose(result.iloc[:, 2:], expected, atol=1e-9)


def test_predict_parses_one_row_with_training_formats(fit_result, tmp_path):
    (file := tmp_path / "t.csv").write_text(
        "id;Monthly Bill;branch;joined\n007;1.234;007;03/04/2024"
    )
    row = pd.DataFrame({"Monthly Bill": [1234], "branch": "007", "joined": "2024-04-03"})
    expected = load_model(fit_result[0]).predict_proba(row)
    invoke_cli("predict", fit_result[0], file, "--keep", "id", "--out", tmp_path / "out.parquet")
    result = pd.read_parquet(tmp_path / "out.parquet")
    assert result.id[0] == "007"
    assert_allclose(result.iloc[:, 2:], expected, atol=1e-9)
    file.write_text("Monthly Bill;branch;joined\n")
    assert read_predictions(fit_result[0], file).shape == (0, 3)


@pytest.mark.parametrize(
    ("row", "exit_code", "message"),
    [
        ({"branch": "99"}, 0, "'branch' has categories that are unseen in training"),
        (
            {"Monthly Bill": "lots", "branch": "12"},
            1,
            "'Monthly Bill' should hold numbers such as 12,5",
        ),
        ({"joined": "soon"}, 1, "'joined' should hold dates such as 31/01/2024"),
    ],
)
def test_predict_reports_unseen_and_invalid_values(fit_result, tmp_path, row, exit_code, message):
    file = write_german_csv(make_customer_frame()[:1].assign(**row), tmp_path / "t.csv")
    assert message in invoke_cli("predict", fit_result[0], file, exit_code=exit_code).stderr


@pytest.mark.parametrize(
    ("command", "exit_code", "message"),
    [
        ("fit FILE --out OUT --target churm", 1, "Did you mean 'churn'"),
        ("fit FILE --out OUT --target churn --drop id,brunch", 1, "Did you mean 'branch'"),
        ("fit FILE --out OUT --target churn --task regression", 1, "holds no numbers"),
        ("fit FILE --out OUT --target joined", 1, "holds dates"),
        ("fit FILE --out OUT --target id", 1, "mostly unique values"),
        (
            "fit FILE --out OUT --target monthly_bill --task classification",
            1,
            "120 classes in 120 rows. If it is continuous, pass --task 'regression'",
        ),
        ("fit FILE --out OUT --target churn --group branch", 1, "--group 'branch' has 3 groups"),
        ("fit FILE --out OUT --target churn --variant FS", 1, "Unknown variant"),
        ("fit FILE --out OUT --target churn --param conv=gat", 1, "--variant"),
        ("fit FILE --out OUT --target churn --param conv", 2, "NAME=VALUE"),
        ("fit FILE --out FILE --target churn", 1, "input"),
        ("fit FILE --out OUT --target churn --sep ::", 1, "--sep must be one character"),
        ("fit FILE --out OUT --target churn --time branch", 1, "--time must be a column of dates"),
        ("fit FILE --out OUT --target churn --time joined --random-split", 1, "contradicts"),
        ("evaluate MODEL FILE --target branch", 1, "the model's classes are '=yes', 'no'"),
        ("evaluate MODEL FILE --group famly", 1, "Did you mean 'family'"),
        ("predict FILE FILE", 1, "not a TANGO model"),
        ("predict MODEL FILE --keep di", 1, "Unknown column 'di'"),
        ("predict MODEL FILE --out OUT", 2, "must end in"),
        ("predict MODEL FILE --sep |", 1, "lacks 'Monthly Bill'"),
    ],
)
def test_cli_reports_invalid_arguments(fit_result, tmp_path, command, exit_code, message):
    paths = {
        "FILE": write_german_csv(make_customer_frame(), tmp_path / "t.csv"),
        "OUT": tmp_path / "out",
    }
    paths["MODEL"] = fit_result[0]
    assert (
        message
        in invoke_cli(*[paths.get(arg, arg) for arg in command.split()], exit_code=exit_code).stderr
    )
    assert not paths["OUT"].exists()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--decimal=.", "--day-first or --month-first"),
        ("--day-first", "--decimal '.' or --decimal ','"),
    ],
)
def test_fit_names_option_that_resolves_ambiguity(tmp_path, option, message):
    (file := tmp_path / "t.tsv").write_text(
        "day\tn\ty\n" + "03/04/2024\t1,234\ta\n05/04/2023\t950\tb\n" * 9
    )
    result = invoke_cli(
        "fit", file, "--target", "y", "--out", tmp_path / "out", option, exit_code=1
    )
    assert message in result.stderr


def test_evaluate_scores_the_labeled_rows(fit_result, tmp_path, monkeypatch):
    frame = make_customer_frame()
    accuracy = load_model(fit_result[0]).score(frame[1:].drop(columns="churn"), frame.churn[1:])
    frame["churn"] = frame.churn.str.upper().mask(frame.index == 0)
    write_german_csv(frame, tmp_path / "t.csv")
    monkeypatch.setenv("HOME", str(tmp_path))
    output = invoke_cli("evaluate", fit_result[0], "~/t.csv").stdout
    assert "Scores on 119 rows" in output
    assert re.search(rf"accuracy +{accuracy:.4f} \(0\.\d+ to [\d.]+\)", output)


def test_predict_writes_a_row_for_an_empty_row(fit_result, tmp_path):
    row = "12,5;007;31/01/2024\n"
    (file := tmp_path / "t.csv").write_text(f"Monthly Bill;branch;joined\n{row};;\n{row}")
    assert len(read_predictions(fit_result[0], file)) == 3


def test_predict_accepts_the_day_order(fit_result, tmp_path):
    def predict_date(date, *options):
        (file := tmp_path / "t.csv").write_text(f"Monthly Bill;branch;joined\n12,5;007;{date}")
        return read_predictions(fit_result[0], file, *options).probability_no[0]

    assert predict_date("02/11/2023", "--month-first") == predict_date("2023-02-11")
    assert predict_date("02/11/2023") == predict_date("2023-11-02") != predict_date("2023-02-11")


def test_out_replaces_an_unrelated_file_only_with_force(fit_result, tmp_path):
    file = write_german_csv(make_customer_frame(), tmp_path / "t.csv")
    (out := tmp_path / "out.csv").write_text("a,b\n1,2\n")
    predict_arguments = ["predict", fit_result[0], file, "--out", out]
    for arguments in [predict_arguments, ["fit", file, "--target", "churn", "--out", out]]:
        result = invoke_cli(*arguments, exit_code=1)
        assert "--force" in result.stderr and not result.stdout
    assert out.read_text() == "a,b\n1,2\n"
    invoke_cli(*predict_arguments, "--force")
    invoke_cli(*predict_arguments)
    assert len(pd.read_csv(out)) == 120


def test_fit_names_the_split_columns_and_trains_on_all_rows(tmp_path):
    frame = make_customer_frame().rename(columns={"family": "family_id"})
    file = write_german_csv(frame, tmp_path / "t.csv")
    options = ["--target", "churn", "--max-epochs", "1", "--param", "n_trees=2", "--neighbors"]
    output = invoke_cli("fit", file, "--out", tmp_path / "model", *options).stdout
    assert re.search("'family_id' repeats.* --random-split", output)
    assert re.search("latest rows by 'joined'.* --random-split", output)
    model = load_model(tmp_path / "model")
    assert "family_id" not in model.kinds_
    assert model.neighbors(frame[:1], k=120).neighbor.nunique() == 120


def test_predict_replaces_only_columns_that_it_can_write(fit_result, tmp_path):
    file = write_german_csv(make_customer_frame(), tmp_path / "t.csv")
    content = "id,my_notes,prediction\n1,call back,yes\n"
    (out := tmp_path / "out.csv").write_text(content)
    arguments = ["predict", fit_result[0], file, "--out", out]
    assert "--force" in invoke_cli(*arguments, "--keep", "id", exit_code=1).stderr
    assert out.read_text() == content
    invoke_cli(*arguments, "--keep", "id", "--force")
    invoke_cli(*arguments, exit_code=1)  # it would lose the column `id`
    invoke_cli(*arguments, "--keep", "family,id")
    assert list(pd.read_csv(out).columns[:3]) == ["family", "id", "prediction"]


def test_threshold_changes_the_labels_of_predict_and_evaluate(fit_result, tmp_path):
    file = write_german_csv(make_customer_frame(), tmp_path / "new.csv")
    threshold = read_predictions(fit_result[0], file)["probability_no"].quantile(0.8)
    predictions = read_predictions(fit_result[0], file, "--threshold", threshold)
    assert (predictions.prediction == "no").equals(predictions.probability_no > threshold)
    assert (
        "threshold 0.9." in invoke_cli("evaluate", fit_result[0], file, "--threshold", 0.9).output
    )
    for option, value, message in [
        ("--threshold", "nan", "--threshold must be between 0 and 1"),
        ("--interval", 0.9, "--interval 0.9 requires a TangoRegressor"),
    ]:
        result = invoke_cli("predict", fit_result[0], file, option, value, exit_code=1)
        assert message in result.output


def test_fit_stores_the_threshold_and_warns_of_stored_rows(tmp_path):
    file = write_german_csv(make_customer_frame(), tmp_path / "train.csv")
    options = (
        "--target churn --threshold 0.2 --store-training-rows --max-epochs 1 --param n_trees=3"
    )
    output = invoke_cli("fit", file, "--out", tmp_path / "model.tango", *options.split()).output
    assert "threshold 0.2." in output and "training rows can be recovered" in output
    assert load_model(tmp_path / "model.tango").threshold_ == 0.2


def test_interval_is_calibrated_in_the_order_of_a_dropped_time_column(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"week": np.arange(400) / 7, "price": rng.normal(size=400)})
    frame["sales"] = frame.price + rng.normal(0, np.where(frame.index < 200, 0.1, 1))
    train, new, model, out = (tmp_path / name for name in ["a.csv", "b.csv", "m.tango", "out.csv"])
    frame[:300].to_csv(train, index=False)
    frame[300:].to_csv(new, index=False)
    options = "--target sales --drop week --time week --max-epochs 5 --param n_trees=9"
    arguments = ["fit", train, "--out", model, *options.split()]
    result = invoke_cli(*arguments, "--threshold", 0.3, exit_code=1)
    assert "--threshold 0.3 requires a target with 2 classes" in result.output
    invoke_cli(*arguments)
    for _ in range(2):  # the second run replaces the first's file
        invoke_cli("predict", model, new, "--keep", "sales", "--interval", 0.9, "--out", out)
    sales, _, lower, upper = pd.read_csv(out).to_numpy().T
    coverage = np.mean((lower <= sales) & (sales <= upper))
    assert coverage > 0.83  # calibration on all rows would understate the later noise
    assert f"cover {coverage:.1%}" in invoke_cli("evaluate", model, new, "--interval", 0.9).output


@pytest.mark.parametrize("rare_label, direction", [("fraud", "higher"), ("theft", "lower")])
def test_predict_and_evaluate_give_the_direction_of_the_threshold(rare_label, direction, tmp_path):
    from factories import make_estimator

    file, model = tmp_path / "payments.csv", tmp_path / "model.tango"
    frame = pd.DataFrame({"amount": np.random.default_rng(0).normal(size=60)})
    frame["status"] = np.where(frame.index < 6, rare_label, "ok")
    frame.to_csv(file, index=False)
    make_estimator("SF", max_epochs=1).fit(frame[["amount"]], frame["status"]).save(model)
    first, second = sorted([rare_label, "ok"])
    threshold = int(second == rare_label)  # the rare class is never predicted
    assert invoke_cli("predict", model, file, "--threshold", threshold).stderr == (
        f"{second!r} is predicted where its probability exceeds the threshold {threshold}. "
        f"A higher threshold predicts {first!r} more often.\n"
    )
    output = invoke_cli("evaluate", model, file, "--threshold", threshold).output
    assert f"set a {direction} --threshold" in output
