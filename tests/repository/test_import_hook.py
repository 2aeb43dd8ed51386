"""PyTorch Geometric imports after `tango_nb`, with or without `torch.jit.script`."""

import subprocess
import sys


def test_import_hook_is_lazy_and_defines_missing_torch_jit_script():
    code = """
import sys
import tango_nb
assert "torch" not in sys.modules
import torch
torch.jit.__dict__.pop("script", None)
from torch_geometric.nn import SAGEConv
assert SAGEConv(2, 3)(torch.ones(2, 2), torch.tensor([[0], [1]])).shape == (2, 3)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
