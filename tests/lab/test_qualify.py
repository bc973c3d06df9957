"""qualify on Soft-RoCE with shaped links: each fault is named, and nothing else is blamed."""

import itertools

import pytest

from support import lab, verdicts

# One guest plays three nodes of two NICs, and leaves the other processor to the switch.
NUM_RANKS, NUM_RAILS = 3, 2
cluster = lab.fixture(nodes=1, nics=NUM_RANKS * NUM_RAILS)

MBIT = 4
# The low ratio leaves room for a busy machine. Peers are still compared.
SETTINGS = {"NIC_LINE_RATE": f"{MBIT}M", "QUALIFY_MIN_RATIO": 0.75, "NUM_WARMUPS": 0,
            "NUM_ITERATIONS": 1, "NIC_TIMEOUT_SEC": 1, "HIDE_ENV": 1}


def port(rank, rail):
    return (0, rank * NUM_RAILS + rail)


@pytest.fixture(scope="module", autouse=True)
def shaped(cluster):
    with cluster.slow_receivers(MBIT, burst="5k"):
        yield


def start(cluster, size="128K", **env):
    filters = [{"TB_NIC_FILTER": "|".join(f"rxe{port(rank, rail)[1]}" for rail in range(NUM_RAILS))}
               for rank in range(NUM_RANKS)]
    return cluster.start("qualify", size, env=SETTINGS | env, envs=filters, nodes=[0] * NUM_RANKS)


def qualify(cluster, **settings):
    outcome = verdicts.agreed(lab.finish(start(cluster, **settings)))
    print(outcome.out, outcome.json["samples"]["rows"])  # Shown if the test fails.
    return outcome


def slow_receiver(cluster, mbit, where):
    change = f"tc qdisc change dev {lab.switch_port(where)} root tbf burst 5k limit 8m rate"
    return cluster.on_switch(f"{change} {mbit}mbit", f"{change} {MBIT}mbit")


def unrouted_rails(cluster):
    rails = [", ".join(lab.switch_port(port(rank, rail)) for rank in range(NUM_RANKS))
             for rail in range(NUM_RAILS)]
    rules = "; ".join(f"iifname {{ {a} }} oifname {{ {b} }} drop"
                      for a, b in itertools.permutations(rails, 2))
    chain = f"chain c {{ type filter hook forward priority 0; {rules}; }}"
    return cluster.on_switch(f"nft 'table bridge rails {{ {chain}; }}'",
                             "nft delete table bridge rails")


def test_healthy(cluster):
    outcome = qualify(cluster)
    assert verdicts.blamed(outcome) == []
    assert "Ranks 0 and 1 share the host" in verdicts.evidence(outcome, "warn")
    assert 0.85 < outcome.json["qualify"]["usualRatio"] < 1.1
    assert [nic["counters"]["sequenceNaks"] for nic in outcome.json["nics"]] == [0] * 6


def test_the_nominal_rate_is_judged_as_any_other(cluster):
    outcome = qualify(cluster, NIC_LINE_RATE="")
    assert verdicts.blamed(outcome) == ["slow fabric"]
    assert "NIC_LINE_RATE" in verdicts.evidence(outcome)


def test_slow_sender(cluster):
    with cluster.slow_sender(MBIT / 2, port(1, 0), burst="5k"):
        assert verdicts.blamed(qualify(cluster)) == ["slow nic 1 rxe2 tx"]


def test_slow_receiver(cluster):
    with slow_receiver(cluster, MBIT / 2, port(0, 1)):
        assert verdicts.blamed(qualify(cluster)) == ["slow nic 0 rxe1 rx"]


def test_slow_sender_and_slow_receiver(cluster):
    with cluster.slow_sender(MBIT / 2, port(2, 0), burst="5k"), \
            slow_receiver(cluster, MBIT / 2, port(1, 0)):
        assert verdicts.blamed(qualify(cluster)) == ["slow nic 1 rxe2 rx", "slow nic 2 rxe4 tx"]


def test_lossy_link(cluster):
    with cluster.lossy_sender(5, port(2, 1)):
        outcome = qualify(cluster, NUM_ITERATIONS=2, NIC_QP_TIMEOUT=17, NIC_TIMEOUT_SEC=10)
    [finding] = [item for item in outcome.json["findings"]
                 if item["severity"] == "fail" or item["kind"] == "errors"]
    assert (finding["kind"], finding["subject"], finding["nic"]) == ("errors", "nic", "rxe5")
    assert "rcvd_seq_err +" in finding["evidence"]


def test_cut_cable(cluster):
    with cluster.cut_cable(port(1, 1)):
        outcome = qualify(cluster)
    assert verdicts.blamed(outcome) == ["unreachable nic 1 rxe3 both"]


def test_small_mtu_at_one_port(cluster):
    with cluster.port_mtu(1500, port(0, 0)):
        outcome = qualify(cluster)
    assert verdicts.blamed(outcome) == ["config nic 0 rxe0 both"]
    assert "MTU is 1024" in verdicts.evidence(outcome)


def test_small_mtu_inside_the_switch(cluster):
    with cluster.switch_mtu(1500, port(2, 0)):
        [finding] = verdicts.findings(qualify(cluster))
    assert (finding["kind"], finding["subject"], finding["nic"]) == ("mtu", "nic", "rxe4")


def test_unrouted_rails(cluster):
    with unrouted_rails(cluster):
        [finding] = verdicts.findings(qualify(cluster))
        assert verdicts.blamed(qualify(cluster, QUALIFY_LEVEL="rail")) == []
    assert (finding["kind"], finding["subject"]) == ("unreachable", "fabric")
    assert "not routed to each other" in finding["advice"]


def test_soak_sees_a_flap(cluster):
    steps = start(cluster, QUALIFY_LEVEL="soak", QUALIFY_SECONDS=12)
    steps[0].wait_for("Completed", "err")
    with cluster.port_down(port(1, 0)):
        pass
    outcome = verdicts.agreed(lab.finish(steps))
    assert verdicts.blamed(outcome) == ["errors nic 1 rxe2 both"]
    assert "link_downed +1" in verdicts.evidence(outcome)
