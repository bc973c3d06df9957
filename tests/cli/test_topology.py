"""What the program makes of awkward hosts, described to it as hwloc XML."""

import os

import pytest

from support import hosts, product
from support.hosts import Bridge, Device, Host, Node

# Kernel nodes 0 and 4 are ordinary, 2 has no memory, and 9 has no cores.
AWKWARD = [Node(0), Node(9, num_cores=0), Node(2, memory_bytes=0), Node(4, num_cores=2)]


def describe(env, **options):
    outcome = product.run(env=env, with_json=True, **options)
    assert outcome.status == 0, outcome.out
    return outcome.json["topology"]["ranks"][0]


def column(items, key):
    return [item[key] for item in items]


def run_line(line, env):
    return product.run("cmdline", "64K", line, env=env)


def test_sparse_nodes_are_counted_in_order_and_those_without_cores_are_hidden(tmp_path):
    distances = [[10, 14, 21, 22], [14, 10, 23, 24], [31, 32, 10, 25], [33, 34, 35, 10]]
    env = Host("alpha", AWKWARD, distances=distances).settings(tmp_path)
    host = describe(env)
    assert host["numNumaNodes"] == 4
    assert column(host["cpus"], "osIndex") == [0, 2, 4]
    assert column(host["cpus"], "numCores") == [4, 4, 2]
    assert column(host["cpus"], "memoryAllowed") == [True, False, True]
    assert column(host["cpus"], "distances") == [[10, 21, 22], [31, 10, 25], [33, 35, 10]]
    assert column(host["cpus"], "name") == 3 * ["Made-up CPU"]

    cpus = describe(env | {"TB_SHOW_ALL_NUMA": 1})["cpus"]
    assert column(cpus, "osIndex") == [0, 2, 4, 9]
    assert column(cpus, "numCores") == [4, 4, 2, 0]


def test_a_node_lends_whatever_it_has(tmp_path):
    env = Host("alpha", AWKWARD).settings(tmp_path) | {"TB_SHOW_ALL_NUMA": 1}
    assert run_line("1 2 (C3->C1->C2)", env).status == 0


@pytest.mark.parametrize("line, limits, cause", [
    ("1 1 (C1->C0->C0)", {}, "NUMA node 1 has no memory"),
    ("1 1 (C0->C3->C0)", {}, "CPU 3 of alpha has no core"),
    ("1 1 (C0->C2->C0)", {"allowed_cores": [0, 1]}, "CPU 2 of alpha has no core"),
    ("1 1 (C0->C0->C2)", {"allowed_nodes": [0]}, "cpuset forbids the memory of NUMA node 2"),
])
def test_what_a_node_lacks_is_refused(tmp_path, line, limits, cause):
    env = Host("alpha", AWKWARD, **limits).settings(tmp_path) | {"TB_SHOW_ALL_NUMA": 1}
    outcome = run_line(line, env)
    assert outcome.status == 1
    assert cause in outcome.lines("[ERROR]")[0]


def test_a_cpuset_changes_core_counts_but_no_numbers(tmp_path):
    host = describe(Host("alpha", AWKWARD, allowed_cores=[5, 8, 9]).settings(tmp_path))
    assert column(host["cpus"], "numCores") == [0, 1, 2]


def test_taskset_is_honoured():
    core = max(os.sched_getaffinity(0))
    assert sum(column(describe({}, launcher=["taskset", "-c", core])["cpus"], "numCores")) == 1


def test_memory_is_really_bound_on_a_host_with_several_nodes(tmp_path):
    if not os.path.exists("/sys/devices/system/node/node0"):
        pytest.skip("this kernel has no NUMA node 0")
    env = Host("alpha", [Node(0), Node(777)]).settings(tmp_path) | {"HWLOC_THISSYSTEM": 1}
    real = run_line("1 1 (C0->C0->C0)", env)
    if "SYS_NICE" in real.out:
        pytest.skip("this container forbids mbind")
    assert real.status == 0, real.out
    assert "cannot bind memory to NUMA node 1" in run_line("1 1 (C0->C0->C1)", env).out


@pytest.mark.parametrize("name, shown", [("gpu-7.example.org", "gpu-7"), (40 * "x", 40 * "x")])
def test_host_names_are_cut_at_the_first_dot(tmp_path, name, shown):
    assert describe(Host(name).settings(tmp_path))["hostname"] == shown


@pytest.mark.parametrize("kind, is_gpu", [
    (hosts.MI300X, True),
    (hosts.H100, True),
    ("0380 [1002:740c]", True),  # MI250X
    ("0300 [1002:7448]", True),  # Radeon Pro W7900
    ("0300 [1002:515e]", False),  # ES1000, a server's console
    ("0300 [1a03:2000]", False),  # ASPEED's BMC
    ("1200 [1da3:1020]", False),  # another vendor's accelerator
    ("0680 [10de:22a3]", False),  # NVSwitch
])
def test_only_a_compute_gpu_counts_as_undriven(tmp_path, kind, is_gpu):
    host = Host("alpha", bridges=[Bridge([Device("0000:1b:00.0", kind)])])
    hidden = {"CUDA_VISIBLE_DEVICES": -1, "HIP_VISIBLE_DEVICES": -1}
    outcome = product.run(env=host.settings(tmp_path) | hidden, with_json=True)
    assert outcome.status == 0
    assert outcome.json["topology"]["ranks"][0]["gpuUndriven"] == is_gpu
    assert len(outcome.lines("[WARN] The PCI bus has a GPU that no module drives: ")) == is_gpu


def test_ranks_are_grouped_by_their_hardware(tmp_path):
    made_up = [Host("alpha"), Host("small", [Node(0, num_cores=2)]), Host("beta")]
    first, *_ = product.run_ranks(envs=[host.settings(tmp_path) for host in made_up])
    assert first.status == 0
    assert "3 rank(s) in 2 homogeneous group(s)" in first.out
    assert [line.split()[1:4:2] for line in first.lines("│ 000")] == [
        ["0000", "alpha"], ["0002", "beta"], ["0001", "small"]]
