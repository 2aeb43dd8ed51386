"""GPU selection, with torch's view of the GPUs mocked."""

import pytest
import torch

from tango_nb.utils.devices import resolve_gpu_index
from tango_nb.utils.errors import UnavailableError

pytestmark = pytest.mark.filterwarnings("error")
V100, T4, B200 = (7, 0), (7, 5), (10, 0)


@pytest.fixture
def mock_gpus(monkeypatch):
    def mock(capabilities, has_driver=True, architectures=("sm_75", "sm_90a", "compute_120")):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: has_driver and bool(capabilities))
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: list(architectures))
        monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)

    return mock


def test_resolve_gpu_index_selects_usable_gpus(mock_gpus):
    mock_gpus([T4, B200])
    assert [resolve_gpu_index(d) for d in ("auto", "cuda", "cuda:1", "cpu")] == [0, 0, 1, None]
    with pytest.raises(UnavailableError, match="no GPU for device='cuda:2'"):
        resolve_gpu_index("cuda:2")


def test_resolve_gpu_index_selects_the_cpu_silently_without_a_gpu(mock_gpus):
    mock_gpus([])
    assert resolve_gpu_index("auto") is None
    with pytest.raises(UnavailableError, match="no GPU for device='cuda'"):
        resolve_gpu_index("cuda")


@pytest.mark.parametrize(
    "capability, has_driver, reason",
    [(T4, False, "driver for CUDA"), (V100, True, "capability 7.0.*needs 7.5 or later")],
)
def test_resolve_gpu_index_explains_an_unusable_gpu(mock_gpus, capability, has_driver, reason):
    mock_gpus([capability], has_driver)
    with pytest.warns(UserWarning, match=f"selects the CPU.*{reason}"):
        assert resolve_gpu_index("auto") is None
    with pytest.raises(UnavailableError, match=f"device='cuda'.*{reason}"):
        resolve_gpu_index("cuda")


def test_resolve_gpu_index_skips_an_unusable_gpu_only_for_auto(mock_gpus):
    mock_gpus([V100, T4])
    assert resolve_gpu_index("auto") == 1
    with pytest.raises(UnavailableError, match="cuda:0 has compute capability 7.0"):
        resolve_gpu_index("cuda")


def test_resolve_gpu_index_accepts_a_rocm_build(mock_gpus):
    mock_gpus([(9, 0)], architectures=["gfx90a", "gfx1100"])
    assert resolve_gpu_index("auto") == 0
