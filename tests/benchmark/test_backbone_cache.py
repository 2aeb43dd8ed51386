"""A job's backbone is stored as tensors, and gives its dependents the scores of a retrained one."""

import shutil

import numpy as np
import pytest
import torch
from factories import make_dataset

from tango_nb.benchmark.backbone_cache import reuse_backbone_weights, save_backbone_weights
from tango_nb.benchmark.jobs import Run
from tango_nb.benchmark.results import SCORE_COLUMNS
from tango_nb.methods import transformer
from tango_nb.methods.base import Classifier
from tango_nb.training.backbone import BackboneSpec
from tango_nb.training.search_space import Setting
from tango_nb.utils.tensor_files import read_tensor_file


class BatchNormBackbone(torch.nn.Sequential):
    def __init__(self, n_continuous, cardinalities, params):
        d_out = params["d_out"]
        super().__init__(torch.nn.Linear(n_continuous, d_out), torch.nn.BatchNorm1d(d_out))
        self[0].bias.requires_grad_(False)

    def forward(self, batch):
        return super().forward(batch.x_num)


class StepCountingBackbone(BatchNormBackbone):
    "Its output depends on an attribute that is not in its `state_dict`."

    step_count = 0

    def forward(self, batch):
        self.step_count += self.training
        return super().forward(batch) + self.step_count


@pytest.fixture
def training_calls(monkeypatch):
    calls = []
    train_backbone = transformer.train_backbone
    monkeypatch.setattr(
        transformer, "train_backbone", lambda *args: calls.append(args) or train_backbone(*args)
    )
    return calls


@pytest.mark.parametrize(
    "module, training_count", [(BatchNormBackbone, 1), (StepCountingBackbone, 2)]
)
def test_custom_backbone_is_loaded_or_retrained(module, training_count, training_calls, tmp_path):
    class CustomClassifier(Classifier, transformer.BackboneMethod):
        backbone = BackboneSpec("custom", {"d_out": Setting(8)}, module)

    X, y = make_dataset()
    trained, restored = (CustomClassifier(max_epochs=2, device="cpu") for _ in range(2))
    assert save_backbone_weights(trained.fit(X, y), tmp_path / "weights")
    with reuse_backbone_weights(restored, tmp_path / "weights"):
        restored.fit(X, y)
    np.testing.assert_array_equal(restored.predict_proba(X), trained.predict_proba(X))
    assert len(training_calls) == training_count
    assert restored.model_.frozen_parameter_names == {"0.bias"}


def test_backbone_is_retrained_only_if_its_file_is_damaged(training_calls, tmp_path):
    def make_run():
        return Run("sklearn:wine", "tango_se", "smoke", device="cpu", output_dir=tmp_path)

    run = make_run()
    expected = run.frame()
    assert set(expected.status) == {"ok"} and len(training_calls) == 2  # the search's trials
    assert not list(tmp_path.rglob("*.pickle"))

    path = run.get_job_directory("ft_transformer").backbone_path
    assert {tensor.dtype for tensor in read_tensor_file(path)[1].values()} == {torch.float32}
    content = path.read_bytes()
    path.write_bytes(content[:-64] + bytes(64))
    shutil.rmtree(run.get_job_directory("tango_se").path)
    run.store.path.unlink()
    with pytest.warns(UserWarning, match="backbone.safetensors is damaged"):
        assert make_run().frame()[SCORE_COLUMNS].equals(expected[SCORE_COLUMNS])
    assert len(training_calls) == 3 and path.read_bytes() == content
