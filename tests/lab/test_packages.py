"""The main job from a .deb, a moved prefix and a clone, in a node that cannot see this build."""

import shlex
import shutil

import pytest

from support import lab, packages, product

cluster = lab.fixture(nodes=1, nics=2)


@pytest.fixture(scope="module")
def deliveries(tmp_path_factory):
    """For each, a command that installs it in the node and the program's name there."""
    lab.require()
    directory = tmp_path_factory.mktemp("deliveries")
    clone = packages.clone_at_tag(directory)
    packages.call("make", f"CMAKE_FLAGS={packages.QUICK_BUILD} -DTB_GPU_MODULES=OFF", cwd=clone)
    assert packages.call("git", "status", "--porcelain", cwd=clone) == ""
    # Enough of dpkg's database to check Depends; an emulated node reads the whole for a minute.
    database = directory / "dpkg"
    (database / "updates").mkdir(parents=True)
    shutil.copy("/var/lib/dpkg/status", database)
    deb = packages.pack("DEB", directory)
    return {
        "deb": (["dpkg", f"--admindir={database}", "--install", deb], "TransferBench"),
        "prefix": (["cp", "-a", packages.install_and_move(directory), "/opt/moved again"],
                   "/opt/moved again/bin/TransferBench"),
        "clone": (["true"], clone / "TransferBench"),
    }


@pytest.fixture(scope="module")
def node(deliveries, cluster):
    """Boots once the deliveries are made. What the node writes or mounts stays inside it."""
    cluster.shell(0, f"mount -t tmpfs empty {shlex.quote(str(product.BUILD_DIR))}; "
                     f"test ! -e {shlex.quote(str(product.EXECUTABLE))}")
    return cluster


@pytest.mark.parametrize("delivery", ["prefix", "clone", "deb"])
def test_the_main_job(node, deliveries, delivery):
    install, program = deliveries[delivery]
    node.shell(0, shlex.join(map(str, install)))
    json_path = node.new_path(".json")
    # As under sudo: a bare environment, and another directory.
    job = ["env", "-i", "-C", "/", "PATH=/usr/bin", f"OUTPUT_JSON={json_path}",
           "NIC_TRAFFIC_CLASS=128", str(program), "nicp2p", "64K"]
    with node.capture() as packets:
        outcome = node.spawn(0, shlex.join(job), json_path).finish()
    assert outcome.status == 0, outcome.out + outcome.err
    assert [(pair["src"], pair["dst"], pair["status"]) for pair in sorted(
        outcome.json["pairs"], key=lambda pair: (pair["src"], pair["dst"]))] == [
            (0, 0, "ok"), (0, 1, "ok"), (1, 0, "ok"), (1, 1, "ok")]
    assert {packet.ds_field for packet in packets} == {128}
