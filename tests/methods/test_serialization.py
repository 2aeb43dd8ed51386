"""Model files, `neighbors` and `explain`."""

import json
import pickle
import stat
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import torch
from factories import make_dataset, make_estimator
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from tango_nb import TangoClassifier, TangoRegressor, load_model
from tango_nb.methods.serialization import read_model_file, write_model_file
from tango_nb.models.head import PAPER_CONVS
from tango_nb.training.backbone import BackboneSpec
from tango_nb.training.cross_fitting import AveragingEnsemble
from tango_nb.training.search_space import Setting
from tango_nb.utils.tensor_files import read_tensor_file, write_tensor_file

from torch_geometric.nn import SAGEConv

pytestmark = pytest.mark.frames
FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "compatibility/format_1"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tango"


@pytest.mark.parametrize(
    "name", [f"{graph}-{conv}" for graph in ("SE", "DF") for conv in PAPER_CONVS]
)
def test_format_1_fixture_gives_the_stored_predictions(name):
    "The fixture files are frozen: every later version must pass without rewriting them."
    rows = pd.read_csv(FORMAT_1_DIRECTORY / "rows.csv")
    expected = json.loads((FORMAT_1_DIRECTORY / "expected.json").read_text())[name]
    model = load_model(FORMAT_1_DIRECTORY / f"{name}.tango")
    predict = getattr(model, "predict_proba", model.predict)
    np.testing.assert_allclose(predict(rows), expected["output"], atol=1e-9, rtol=0)
    if "labels" in expected:
        assert model.predict(rows).tolist() == expected["labels"]
        assert model.neighbors(rows, k=1)["neighbor"].tolist() == expected["neighbors"]


@pytest.mark.parametrize("conv", PAPER_CONVS)
@pytest.mark.parametrize("variant", ["SE", "DE"])
def test_round_trip_preserves_predictions(variant, conv, path):
    X, y = make_dataset()
    model = make_estimator(variant, params={"conv": conv}, metric="macro_f1").fit(X, y)
    model.save(path)
    state = torch.get_rng_state()
    loaded = load_model(path)
    assert torch.equal(torch.get_rng_state(), state)
    X_test = make_dataset(50, seed=1)[0].replace({"size": {"S": "unseen"}})
    np.testing.assert_allclose(
        loaded.predict_proba(X_test), model.predict_proba(X_test), atol=1e-12
    )
    assert (loaded.threshold_, loaded.params_) == (model.threshold_, model.params_)
    loaded.save(path)  # overwrites the file that it was loaded from
    assert np.array_equal(load_model(path).predict(X_test), model.predict(X_test))


@pytest.mark.parametrize(
    "labels",
    [np.array([3, 7]), np.array([True, False]), np.array(["007", "7"], object), np.array([1.0, 2])],
)
def test_round_trip_preserves_label_dtype(labels, path):
    X, y = make_dataset()
    make_estimator().fit(X, labels[(y == "yes") * 1]).save(path)
    classes = load_model(path).classes_
    assert classes.dtype == labels.dtype and classes.tolist() == sorted(labels.tolist())


@pytest.mark.parametrize("class_weight", [None, "balanced", {3: 2.0, 7: 0.5}])
def test_round_trip_preserves_arguments(class_weight, path):
    X, y = make_dataset(60)
    model = make_estimator(max_epochs=1, class_weight=class_weight, device="cpu")
    model.fit(X, np.where(y == "yes", 3, 7)).save(path)
    assert load_model(path).get_params() == model.get_params()


def test_save_keeps_the_mode_of_a_replaced_file(path):
    model = load_model(FORMAT_1_DIRECTORY / "SE-gcn.tango")
    model.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.chmod(0o640)
    model.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_round_trip_preserves_target_units(path):
    X = make_dataset()[0][["a", "b"]].to_numpy()
    model = make_estimator("SF", TangoRegressor).fit(X, 1e9 + X[:, 0])
    model.save(path)
    assert np.array_equal(load_model(path).predict(X), model.predict(X))


def test_load_model_averages_members(path):
    X, y = make_dataset()
    static, knn = (make_estimator(variant).fit(X, y) for variant in ("SF", "DF"))
    expected = (static.predict_proba(X) + knn.predict_proba(X)) / 2
    static.model_ = AveragingEnsemble([static.model_, knn.model_])
    static.save(path)
    np.testing.assert_allclose(load_model(path).predict_proba(X), expected, atol=1e-12)


class BatchNormBackbone(torch.nn.Sequential):
    def __init__(self, n_continuous, cardinalities, params):
        d_out = params["d_out"]
        super().__init__(torch.nn.Linear(n_continuous, d_out), torch.nn.BatchNorm1d(d_out))

    def forward(self, batch):
        return super().forward(batch.x_num)


def test_custom_backbone_is_stored_by_name(path):
    backbone = BackboneSpec("batch_norm", {"d_out": Setting(8)}, BatchNormBackbone)
    X, y = make_dataset()
    model = TangoClassifier("SF", backbone=backbone, max_epochs=2, device="cpu").fit(X, y)
    write_model_file(path, model, backbone_name=backbone.name)
    assert load_file(path)["0/weights/backbone.1.num_batches_tracked"].dtype == torch.int64
    loaded = read_model_file(path, backbone=backbone).attributes["model_"]
    actual = loaded.predict(model.preprocessor_.transform(X))
    np.testing.assert_allclose(actual, model.predict_proba(X), atol=1e-12)
    with pytest.raises(ValueError, match="backbone 'batch_norm', got 'ft_transformer'"):
        read_model_file(path)


def test_static_model_file_has_no_per_row_data(path):
    X, y = make_dataset(333)
    X.index = [f"patient {i}" for i in X.index]
    make_estimator().fit(X, y).save(path)
    assert b"patient" not in path.read_bytes()
    assert max(max(tensor.shape) for tensor in load_file(path).values()) < 100
    with pytest.raises(ValueError, match="neighbors=True"):
        load_model(path).neighbors(X)


def rewrite_file(path, modify):
    "Modify the contents of a model file, and give it a valid checksum."
    header, tensors = read_tensor_file(path)
    del header["checksum"]
    modify(header, tensors)
    write_tensor_file(path, header, tensors)


@pytest.mark.parametrize(
    "corrupt_file, message",
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "truncated"),
        (lambda path: path.write_bytes(b""), "not a TANGO model"),
        (lambda path: path.write_bytes(pickle.dumps({"a": 1})), "not a TANGO model"),
        (lambda path: save_file({"a": torch.ones(1)}, path), "not a TANGO model"),
        (lambda path: rewrite_file(path, lambda header, _: header.update(format=5)), "Upgrade"),
        (
            lambda path: rewrite_file(
                path, lambda _, tensors: tensors.pop("0/weights/readout.bias")
            ),
            "damaged",
        ),
        (
            lambda path: rewrite_file(path, lambda _, tensors: tensors.pop("0/offers/1/numbers/0")),
            "damaged",
        ),
    ],
)
def test_load_model_rejects_corrupt_file(corrupt_file, message, path):
    make_estimator().fit(*make_dataset()).save(path)
    corrupt_file(path)
    with pytest.raises(ValueError, match=message):
        load_model(path)


@pytest.mark.parametrize("variant", ["SF", "plus"])
def test_load_model_rejects_any_changed_byte(variant, path):
    make_estimator(variant).fit(*make_dataset(60)).save(path, neighbors=True)
    content = path.read_bytes()
    header_end = 8 + int.from_bytes(content[:8], "little")
    offsets = [*range(140), *range(140, header_end, 97), header_end - 1, header_end, -1]
    damaged_contents = [content[:-64] + bytes(64), content + b"\0"]
    damaged_contents += [
        content.replace(b'format\\": 4', b'format\\": %d' % n) for n in (1, 2, 3, 5)
    ]
    for offset in offsets:
        damaged_contents.append(bytearray(content))
        damaged_contents[-1][offset] ^= 1
    for damaged_content in damaged_contents:
        path.write_bytes(damaged_content)
        with pytest.raises(ValueError, match="damaged"):
            load_model(path)


def test_load_model_rejects_changed_format_2_tensors(path):
    content = (FORMAT_1_DIRECTORY.parent / "format_2/regression.tango").read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    with pytest.raises(ValueError, match="damaged"):
        load_model(path)


def test_neighbor_index_is_stored_outside_the_header(path):
    X, y = make_dataset(60)
    X.index = [f"{i:01000}" for i in range(len(X))]
    make_estimator().fit(X, y).save(path, neighbors=True)
    with safe_open(path, "pt") as file:
        assert X.index[1] not in file.metadata()["tango"]
    assert load_model(path).neighbors(X[1:2], k=1)["neighbor"].tolist() == [X.index[1]]


def test_save_replaces_an_unrelated_file_only_with_force(path, monkeypatch):
    monkeypatch.setenv("HOME", str(path.parent))
    model = make_estimator().fit(*make_dataset(60))
    path.write_text("id,name")
    with pytest.raises(ValueError, match="not a TANGO model file.*force=True"):
        model.save(path)
    assert path.read_text() == "id,name"
    model.save(f"~/{path.name}", force=True)
    assert load_model(f"~/{path.name}").params_ == model.params_


def test_load_model_names_an_unregistered_conv(path):
    make_estimator().fit(*make_dataset()).save(path)
    rewrite_file(path, lambda header, _: header["members"][0]["head"].update(conv="custom"))
    with pytest.raises(ValueError, match="conv 'custom'.*register_conv"):
        load_model(path)


def test_failed_save_preserves_existing_file(path, monkeypatch):
    path.write_text("old")
    with pytest.raises(ValueError, match="plug-in layer"):
        make_estimator(params={"conv": SAGEConv}).fit(*make_dataset()).save(path, force=True)

    def raise_disk_full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        make_estimator().fit(*make_dataset()).save(path, force=True)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize("variant", ["SF", "DE", "plus"])
@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(200)[::-1] * 10),
        pd.Index([f"id{i // 2}" for i in range(200)]),
        pd.MultiIndex.from_product([range(100), ["x", "y"]]),
    ],
)
def test_neighbors_returns_index_labels(variant, index, path):
    X, y = make_dataset()
    X.index = index
    model = make_estimator(variant).fit(X, y)
    neighbors = model.neighbors(X, k=3)
    nearest = neighbors[neighbors["rank"] == 1]  # each row finds itself, even a validation row
    assert nearest["neighbor"].tolist() == nearest["row"].tolist() == index.tolist()
    assert nearest["target"].tolist() == y.tolist()
    assert (np.diff(neighbors["similarity"].to_numpy().reshape(-1, 3)) <= 1e-6).all()
    assert model.neighbors(X[:0]).empty
    model.save(path, neighbors=True)
    pd.testing.assert_frame_equal(load_model(path).neighbors(X, k=3), neighbors)


@pytest.mark.parametrize("variant", ["SF", "plus"])
def test_explain_escapes_mathtext_in_labels(variant):
    X, y = make_dataset()
    X = X.rename(columns={"a": r"$\bad$"})
    y = np.where(y == "yes", "$_$", "^$^$")
    ax = make_estimator(variant).fit(X, y).explain(X.iloc[0], k=2)
    ax.figure.canvas.draw()
    labels = [text.get_text() for text in ax.texts]
    plt.close(ax.figure)
    assert f"color = {X['color'][0]}" in labels and any("row 0:" in label for label in labels)
