import pytest

from support import product
from support.gpu_check import ENV


@pytest.fixture(scope="module")
def gpu():
    outcome = product.run("cmdline", "4K", "1 1 (C0 C0 C0)", env=ENV, with_json=True)
    host = outcome.json["topology"]["ranks"][0]
    if not host["gpus"]:
        pytest.skip(host["gpuProblem"])
    return host["gpus"][0]
