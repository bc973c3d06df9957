"""The main job on a GPU double's memory and real queue pairs.

The double exports its memory as a memfd, and a shim registers that in place of a dma-buf. So a
wrong offset or iova moves the wrong bytes, which validation finds.
"""

import pytest

from support import doubles, gpu_double, lab, verbs_double

cluster = lab.fixture(nodes=2, nics=2)

MAIN_JOB = lab.QUICK | {"NIC_TRAFFIC_CLASS": 128}


def gpus(runtime, **gpu):
    lab.require_module(runtime)
    return gpu_double.RUNTIMES[runtime](2, **gpu)


def assert_all_pairs_used_gpu_memory(cluster, ranks, registration):
    lab.expect_status(ranks, 0)
    assert set(lab.measured(ranks[0])) == cluster.pairs
    for nic in ranks[0].json["nics"]:
        assert {nic["srcMemory"]["memType"], nic["dstMemory"]["memType"]} <= set("GU")
    assert {link[end]["registration"] for link in lab.links(ranks[0])
            for end in ("src", "dst")} == {registration}


@pytest.mark.parametrize("runtime, use_read", [("hip", 0), ("hip", 1), ("cuda", 0)])
def test_main_job_through_dma_buf(cluster, runtime, use_read):
    logs = [doubles.Log(cluster.dir) for _ in cluster.nodes]
    env = doubles.combine(MAIN_JOB, gpus(runtime), verbs_double.DMABUF_SHIM,
                          {"USE_REMOTE_READ": use_read, "BYTE_OFFSET": 4100})

    with cluster.capture() as packets:
        ranks = cluster.run("nicp2p", "64K", env=env, envs=[log.settings for log in logs])

    assert_all_pairs_used_gpu_memory(cluster, ranks, "dmabuf")
    assert {packet.ds_field for packet in packets} == {0x80}
    for log in logs:
        log.assert_clean()
        offsets = [call["offset"] for call in log.calls("ibv_reg_dmabuf_mr")]
        assert offsets
        assert runtime != "hip" or max(offsets) > 0


def test_falls_back_to_peer_memory_when_the_nic_has_no_dma_buf(cluster):
    # Memory that the kernel can pin stands in for a peer-memory driver.
    ranks = cluster.run("nicp2p", "64K", env=MAIN_JOB | gpus("hip", host_access=True))

    assert_all_pairs_used_gpu_memory(cluster, ranks, "peermem")
    assert any("dma-buf" in line and "Operation not supported" in line
               for line in ranks[0].lines("[WARN]"))


def test_forced_dma_buf_is_never_replaced(cluster):
    env = MAIN_JOB | gpus("hip", host_access=True) | {"NIC_GPU_REGISTER": "dmabuf"}
    ranks = cluster.run("nicp2p", "64K", env=env)

    lab.expect_status(ranks, 2)
    assert lab.measured(ranks[0]) == {}
    assert all("Operation not supported" in pair["cause"] for pair in lab.pairs(ranks[0]).values())
