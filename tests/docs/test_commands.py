"""Runs the manual's commands on CPUs, the doubles and a simulated subnet."""

import re
import shutil

import pytest

from support import gpu_presets, ibsim, manual, manual_commands, packages, product
from support.manual_commands import Checkout, place_of
from support.verbs_double import Fabric, nic

MAX_TASKS = 3
NUM_DEVICES = 8

# Starts the tasks on this machine, with the variables that Slurm gives them.
SRUN = f"""#!/bin/bash
[[ $1 == -N && "$3 $4" == "--ntasks-per-node 1" ]] || exit 64
export SLURM_STEP_NUM_TASKS=$(($2 < {MAX_TASKS} ? $2 : {MAX_TASKS})) SLURM_JOB_ID=1
export SLURM_STEP_NODELIST=127.0.0.1
for ((task = 1; task < SLURM_STEP_NUM_TASKS; task++)); do SLURM_PROCID=$task "${{@:5}}" & done
SLURM_PROCID=0 "${{@:5}}"
status=$?
wait
exit $status
"""


def commands_at(place):
    return [command for command in manual.COMMANDS if place_of(command) == place]


def test_every_command_is_run_or_listed():
    assert [str(command) for command in commands_at(None)] == [], \
        "give each a row in tests/support/manual_commands.py"


def test_every_row_is_needed():
    assert [pattern for pattern in manual_commands.NOT_RUN
            if not any(re.search(pattern, command.text) for command in manual.COMMANDS)] == []
    assert [place for place in manual_commands.PLACES if not commands_at(place)] == []


def test_commands_name_only_the_labs_hosts():
    for command in commands_at("lab"):
        lists = re.findall(r"(?:--?hosts? |\.sh |MASTER_ADDR=)(\S+)", command.text)
        assert set(lists) <= {"node0", "node0,node1"}, str(command)


def servers(directory):
    """The settings of hosts that have eight GPUs and NICs, and move no data among the GPUs."""
    fabric = Fabric(directory)
    for task in range(MAX_TASKS):
        gpus = gpu_presets.server(directory, NUM_DEVICES, name=f"host{task}", fast=True)
        fabric.node(*(nic() for _ in range(NUM_DEVICES)), env=gpus)
    return [node.settings for node in fabric.nodes]


@pytest.mark.parametrize("page", sorted({command.page for command in commands_at("doubles")}))
def test_on_the_doubles(tmp_path, page):
    """A page's commands run in order, in one directory."""
    checkout = Checkout(tmp_path / "checkout")
    checkout.add_program("srun", SRUN)
    shutil.copy(product.SOURCE_DIR / "tests/data/results/schema1/nicp2p.json",
                checkout.dir / "baseline.json")
    hosts = servers(tmp_path)
    for command in (command for command in commands_at("doubles") if command.page == page):
        checkout.set_up({"TB_MASTER_PORT": product.free_port(), "NIC_WINDOW_SEC": 0.04}, hosts)
        on_each_rank = "srun -N 2 --ntasks-per-node 1 env " if "R1" in command.text else ""
        checkout.check(command, checkout.run(on_each_rank + command.text))


def test_on_a_torus(tmp_path):
    checkout = Checkout(tmp_path)
    with ibsim.subnet("torus-3x3x1") as subnet:
        for name, source in {"opensm.conf": subnet.dir / "opensm.conf",
                             "torus-2QoS.conf": subnet.dir / "torus.conf",
                             "qos-policy.conf": ibsim.DATA / "qos-policy-torus-5x5x5.conf"}.items():
            shutil.copy(source, tmp_path / name)
        for command in commands_at("subnet"):
            checkout.set_up(subnet.settings())
            assert checkout.check(command, checkout.run(command.text))["fabric"]


@pytest.mark.parametrize("command", commands_at("own subnet"), ids=lambda one: one.text.split()[1])
def test_on_a_subnet_of_its_own(tmp_path, command):
    ibsim.require()
    checkout = Checkout(tmp_path)
    checkout.set_up({"OUTPUT_JSON": ""})
    outcome = checkout.run(command.text)
    checkout.check(command, outcome)
    assert [line for line in outcome.out.splitlines() if not line.startswith("#")]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return packages.install_and_move(tmp_path_factory.mktemp("prefix"))


@pytest.mark.no_sanitizer("a sanitized library needs a sanitized program")
@pytest.mark.parametrize("command", commands_at("library"), ids=lambda one: one.text.split()[0])
def test_the_librarys_example(prefix, command):
    example = prefix / "share/transferbench/examples/library"
    shown = packages.call("bash", "-c", command.text, cwd=example, PREFIX=prefix)
    assert re.search(r"^CPU: 16777216 bytes at \d+\.\d+ GB/s\n\Z", shown, re.MULTILINE)


@pytest.mark.no_sanitizer("a sanitized library needs a sanitized program")
def test_the_code_on_the_librarys_page(prefix, tmp_path):
    [body] = manual.fenced("docs/library.md", "c")
    (tmp_path / "page.c").write_text(f"#include <TransferBench.h>\nint main(void) {{\n{body}}}\n")
    packages.call("cc", "-std=c11", "-Wall", "-Werror", f"-I{prefix}/include/transferbench",
                  "page.c", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-ltransferbench", "-lm",
                  cwd=tmp_path)
    fabric = Fabric(tmp_path)
    node = fabric.node(nic(), nic(), env=gpu_presets.server(tmp_path, 2))
    assert re.fullmatch(r"\d+\.\d GB/s\n", packages.call(tmp_path / "a.out", **node.settings))
    assert {call["traffic_class"] for call in node.rtr_calls()} == {128}
