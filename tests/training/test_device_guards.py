"""Check without a GPU that training stays on its device and reads no value back to the host.

The fits run on the meta device. Its tensors have no values, so `item`, `nonzero` and boolean masks
raise. They are not CPU tensors, so the code takes the same branches as on a GPU.
"""

from functools import partial
from importlib import import_module
from unittest import mock

import pytest
import torch
from factories import make_dataset
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from tango_nb.data.feature_batch import FeatureBatch
from tango_nb.graphs.knn import KNNGraphBuilder
from tango_nb.graphs.static import StaticGraphBuilder
from tango_nb.methods.tango import get_estimator_class
from tango_nb.models.ft_transformer import BackboneConfig, FTTransformer
from tango_nb.models.head import PAPER_CONVS, HeadConfig, make_head
from tango_nb.models.network import Network
from tango_nb.ops.linear import use_matmul_dtype
from tango_nb.plus import mlp_learner
from tango_nb.training import modules
from tango_nb.training.loop import FlatAdam, ParamGroup
from tango_nb.training.losses import make_classification_loss, make_regression_loss
from tango_nb.training.memory import MemoryCost
from tango_nb.training.modules import REFRESH_EPOCHS, GraphTrainingModule, MiniBatchModule
from tango_nb.training.tensors import TrainValidationTensors

META = torch.device("meta")
CARDINALITIES = [3, 4]


class HostAccessError(AssertionError):
    pass


class DeviceGuard(TorchDispatchMode):
    "Raises at an operator that uses a CPU tensor, or needs the values of a device tensor."

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        try:
            output = operator(*args, **kwargs or {})
        except (RuntimeError, NotImplementedError) as error:
            raise HostAccessError(f"{operator} failed on the meta device: {error}") from error
        tensors = [x for x in tree_leaves([args, kwargs, output]) if isinstance(x, torch.Tensor)]
        if not all(tensor.is_meta for tensor in tensors):
            raise HostAccessError(f"{operator} uses a CPU tensor.")
        return output


class PythonDataGuard(TorchFunctionMode):
    "Raises where Python data would be copied to the device, which no operator shows."

    def __torch_function__(self, function, types, args=(), kwargs=None):
        is_list_index = False
        if function.__name__ in ("__getitem__", "__setitem__"):
            indices = args[1] if isinstance(args[1], tuple) else [args[1]]
            is_list_index = any(isinstance(index, list) for index in indices)
        if is_list_index or function.__name__ in ("tensor", "as_tensor", "asarray", "new_tensor"):
            raise HostAccessError(f"{function.__name__} copies Python data.")
        return function(*args, **kwargs or {})


@pytest.fixture(autouse=True)
def allow_meta_training(monkeypatch):
    "Skip the memory measurement, which needs values, and Adam's kernel, which meta lacks."
    monkeypatch.setattr(modules, "measure_memory_cost", lambda forward: MemoryCost(0, 1))
    monkeypatch.setattr(import_module("torch.optim.adam"), "_device_dtype_check_for_fused", id)
    monkeypatch.setattr(torch, "_fused_adam_", lambda *args, **kwargs: None)


def make_tensors(y_dtype=torch.long):
    rows = FeatureBatch(torch.empty(340, 3, device=META), torch.empty(340, 2, device=META).long())
    y = torch.empty(340, dtype=y_dtype, device=META)
    return TrainValidationTensors(rows[:300], y[:300], rows[300:], y[300:])


def make_backbone(n_blocks=1):
    return FTTransformer(3, CARDINALITIES, BackboneConfig(8, 16, n_blocks, 0.1, 1.0, 0.1, 0.1))


def make_class_loss(name="cross_entropy"):
    return make_classification_loss(name, torch.ones(2, device=META), 0.1, 2.0)


def run_guarded_epoch(module, loss, epoch=1, average_weights=False):
    "Run an unguarded warm-up epoch, as a GPU does before a capture, and then a guarded one."
    groups = [ParamGroup(module.network.parameters(), 0.01, 1e-5)]
    optimizer = FlatAdam(groups, torch.bfloat16, average_weights)

    def run_epoch(epoch):
        module.network.train()
        for batch in module.sample_batches(epoch):
            optimizer.backward(loss(*module.forward_train(batch)))
            optimizer.step()
        module.network.eval()
        with torch.no_grad(), optimizer.use_averaged_weights():
            loss(*module.forward_validation())

    with use_matmul_dtype(torch.bfloat16):
        run_epoch(0)
        assert module.capture_key is not None
        with DeviceGuard(), PythonDataGuard():
            run_epoch(epoch)


def make_backbone_module(n_blocks=1, y_dtype=torch.long, n_outputs=2):
    network = Network(make_backbone(n_blocks), None, 8, n_outputs).to(META)
    return MiniBatchModule(network, make_tensors(y_dtype), memory_gib=1)


@pytest.mark.parametrize("n_blocks, loss_name", [(1, "cross_entropy"), (2, "focal")])
def test_backbone_epoch_stays_on_the_device(n_blocks, loss_name):
    run_guarded_epoch(make_backbone_module(n_blocks), make_class_loss(loss_name))


@pytest.mark.parametrize("loss_name", ["mse", "smooth_l1"])
def test_averaged_regression_epoch_stays_on_the_device(loss_name):
    module = make_backbone_module(y_dtype=torch.float32, n_outputs=1)
    run_guarded_epoch(module, make_regression_loss(loss_name, 1.0), average_weights=True)


@pytest.mark.parametrize("conv", PAPER_CONVS)
@pytest.mark.parametrize("variant", ["SF", "DE"])
def test_head_epoch_stays_on_the_device(variant, conv):
    tensors = make_tensors()
    embeddings = torch.empty(300, 8, device=META), torch.empty(40, 8, device=META)
    if variant == "SF":
        builder = StaticGraphBuilder(tensors.train, CARDINALITIES)
        options = {"frozen_embeddings": embeddings}
    else:
        builder = KNNGraphBuilder(embeddings[0], 5)
        options = {"make_graph_builder": partial(KNNGraphBuilder, k=5)}
    config = HeadConfig(conv, 2, 8, 0.3, heads=2)
    head = make_head(8, config, builder.feature_nodes, builder.has_edge_weights)
    network = Network(make_backbone(), head, 8, 2).to(META)
    module = GraphTrainingModule(network, tensors, builder, memory_gib=1, **options)
    run_guarded_epoch(module, make_class_loss(), epoch=REFRESH_EPOCHS)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_plus_mlp_epoch_stays_on_the_device(task):
    "The module is built on the CPU, since it reads the folds, and is then moved."
    X, y = make_dataset(120)
    estimator = get_estimator_class(task)(device="cpu")
    with (
        mock.patch.object(mlp_learner, "train_network", side_effect=InterruptedError) as train,
        pytest.raises(InterruptedError),
    ):
        estimator.fit(X, y if task == "classification" else X["b"].fillna(0))
    _, module, _, loss, _ = train.call_args.args
    module.network.to(META)
    vars(module).update(tree_map_only(torch.Tensor, lambda x: x.to(META), vars(module)))
    run_guarded_epoch(module, loss, average_weights=True)


@pytest.mark.parametrize(
    "access_host",
    [
        lambda x: x.sum().item(),
        lambda x: bool(x.isfinite().all()),
        lambda x: x[x > 0],
        lambda x: x.cpu(),
        lambda x: torch.arange(3),
        lambda x: torch.tensor([1.0, 2.0], device=x.device),
        lambda x: x[[0, 1]],
        lambda x: x[:, [0, 1]],
        lambda x: x.detach().__setitem__([0, 1], 0),
        lambda x: torch.asarray([1.0], device=x.device),
    ],
)
def test_guard_detects_host_access(access_host):
    "The access starts after the warm-up's two steps and its validation."
    class_loss = make_class_loss()
    call_counter = mock.Mock()

    def compute_loss(outputs, y):
        call_counter()
        if call_counter.call_count > 3:
            access_host(outputs)
        return class_loss(outputs, y)

    with pytest.raises(HostAccessError):
        run_guarded_epoch(make_backbone_module(), compute_loss)


def test_attention_in_the_basis_stays_on_the_device():
    backbone = FTTransformer(3, CARDINALITIES, BackboneConfig(8, 64, 2, 0.1, 1.0, 0.1, 0.1))
    backbone.to(META)
    rows = make_tensors().train
    assert backbone.tokenizer(rows).has_small_basis
    with DeviceGuard(), PythonDataGuard():
        backbone(rows).sum().backward()
