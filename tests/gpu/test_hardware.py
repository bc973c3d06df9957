"""What only a real GPU can show. Every test is skipped on a machine without one."""

import ctypes
import json
import shutil

import pytest

from support import gpu_check, product
from support.gpu_check import ENV

CU_MEMORY_CLOCK_KHZ, CU_MEMORY_BUS_BITS = 36, 37
AMD_PEAK_GBPS = {"gfx90a": 1638.4, "gfx942": 6000, "gfx950": 8000}


def peak_gbps(gpu):
    if gpu["arch"] in AMD_PEAK_GBPS:
        return AMD_PEAK_GBPS[gpu["arch"]]
    if not gpu["arch"].startswith("sm_"):
        pytest.skip(f"the memory bandwidth of {gpu['arch']} is not known")
    driver = ctypes.CDLL("libcuda.so.1")
    khz, bits = ctypes.c_int(), ctypes.c_int()
    assert driver.cuInit(0) == 0
    assert driver.cuDeviceGetAttribute(ctypes.byref(khz), CU_MEMORY_CLOCK_KHZ, 0) == 0
    assert driver.cuDeviceGetAttribute(ctypes.byref(bits), CU_MEMORY_BUS_BITS, 0) == 0
    return 2 * khz.value * 1e3 * bits.value / 8 / 1e9


def test_executors_agree_with_the_scalar_model(gpu):
    gpu_check.run("model", 0, 2000, ENV)


def test_comparison_finds_the_first_wrong_word(gpu):
    gpu_check.run("contents", 0, 200, ENV)


def test_memory_is_exported_as_a_dma_buf(gpu):
    gpu_check.run("export", 0, 50, ENV)


def test_probes_give_plausible_figures(gpu):
    figures = json.loads(gpu_check.run("probes", 0, 1, ENV).splitlines()[0])
    assert 0 < figures["readGbps"] < peak_gbps(gpu)
    assert 0.1 < figures["eventUsec"] <= figures["hostUsec"]
    assert figures["deltaUsec"] < 1000


@pytest.mark.parametrize("repeats", [1, 4])
@pytest.mark.parametrize("blocks_per_cu", [1, 4, 128])
@pytest.mark.parametrize("route, passes_over_memory",
                         [("G0 G0 G0", 2), ("G0 G0 N", 1), ("N G0 G0", 1), ("G0 D0 G0", 2)])
def test_no_figure_exceeds_the_memory(gpu, route, passes_over_memory, blocks_per_cu, repeats):
    outcome = product.run("cmdline", "1G", f"1 {gpu['numCus'] * blocks_per_cu} ({route})",
                          env=ENV | {"NUM_SUBITERATIONS": repeats}, with_json=True)
    assert outcome.status == 0, outcome.out + outcome.err
    figure = outcome.json["tests"][0]["transfers"][0]["avgBandwidthGbPerSec"]
    assert 0 < figure * passes_over_memory <= peak_gbps(gpu)


@pytest.mark.parametrize("block_bytes", [2048, 4096])
def test_a_vector_for_each_thread_is_timed_to_its_end(gpu, block_bytes):
    outcome = product.run("cmdline", "1G", f"1 {(1 << 30) // block_bytes} (G0 G0 G0)", env=ENV,
                          with_json=True)
    assert outcome.status == 0, outcome.out + outcome.err
    by_clock, by_events = (outcome.json["tests"][0][level][0]["avgBandwidthGbPerSec"]
                           for level in ("transfers", "executors"))
    assert 2 * by_clock <= peak_gbps(gpu)
    assert by_clock == pytest.approx(by_events, rel=0.1)


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
def test_compute_sanitizer_finds_nothing(gpu, tool):
    sanitizer = shutil.which("compute-sanitizer")
    if sanitizer is None or not gpu["arch"].startswith("sm_"):
        pytest.skip("this needs compute-sanitizer and an NVIDIA GPU")
    gpu_check.run("model", 0, 60, ENV, [sanitizer, "--tool", tool, "--error-exitcode", 1])
