"""The task, the target and the leakage check of a user's dataset."""

import numpy as np
import pandas as pd
import pytest
from frame_factories import make_customer_frame

from tango_nb.user_data.dataset import find_target_leakage, make_user_dataset

pytestmark = [pytest.mark.frames, pytest.mark.filterwarnings("ignore:Ignoring")]


@pytest.mark.parametrize(
    ("values", "task", "expected"),
    [
        (["3", "7.0", "7", "NA"], "classification", [3, 7, 7]),
        (["01", "1"], "classification", ["01", "1"]),
        (["true", "FALSE", "True"], "classification", ["true", "FALSE", "true"]),
        ([True, False], "classification", [True, False]),
        (["None", "Missing", "Some"], "classification", ["None", "Missing", "Some"]),
        (["$1,000.50", "$2", "$3", "NA"], "regression", [1000.5, 2, 3]),
        ([0.5, 1.5, 2.5, np.inf], "regression", [0.5, 1.5, 2.5]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*count", "ignore:Dropped")
def test_user_dataset_infers_task_and_parses_target(values, task, expected):
    dataset = make_user_dataset(pd.DataFrame({"x": 1.5, "y": values * 10}), "y")
    assert (dataset.task, dataset.y.tolist()) == (task, expected * 10)


def test_target_leakage_reports_only_leaking_columns():
    frame = make_customer_frame(600).drop(columns="family")
    frame["useful"] = (frame.churn == "no") + np.random.default_rng(1).normal(0, 0.5, 600)
    frame["canceled"] = frame.joined.where(frame.churn != "no")
    frame["tax"] = np.log(frame["Monthly Bill"])
    assert find_target_leakage(make_user_dataset(frame, "churn")) == ["canceled"]
    assert find_target_leakage(make_user_dataset(frame, "Monthly Bill")) == ["tax"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "churn", "drop": "churn"}, "'churn' can't also be in `drop`"),
        ({"target": "churn", "drop": "id,family,monthly_bill,branch,joined"}, "No column is left"),
        ({"target": "churn", "drop": "family,monthly_bill,branch,joined"}, "is ignored: 'id'"),
        ({"target": "churn", "decimal": ";"}, "`decimal` must be .* got ';'"),
        ({"target": "churn", "dayfirst": "yes"}, "`dayfirst` must be .* got 'yes'"),
    ],
)
def test_user_dataset_rejects_invalid_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        make_user_dataset(make_customer_frame(), **options)
