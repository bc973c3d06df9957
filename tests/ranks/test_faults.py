"""The product with a rank that is killed, stopped or interrupted, in each phase of a run."""

import json
import os
import select
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

import pytest

from support import product
from support.ranks import (BARRIER, MPI_TIMEOUT_SEC, MPIS, Job, frame, name, read_frame,
                           side_by_side, state_of, wait_for)
from support.stalls import running

TEST = ("cmdline", "64K", "2 1 (R0C0->R0C0->R0C0) (R2C0->R2C0->R2C0)")
SHORT = {"NUM_WARMUPS": 0, "NUM_ITERATIONS": 1}
ENDLESS = {"NUM_ITERATIONS": 0}


def relay(rank_0, rank_2, before_step):
    """Passes frames both ways until one side closes. Returns how many steps rank 0 answered."""
    steps = 0
    with suppress(ConnectionError):
        while True:
            source = select.select([rank_0, rank_2], [], [], 30)[0][0]
            if (passing := read_frame(source)) is None:
                break
            if source is rank_0 and passing.kind >= BARRIER:
                before_step(steps)
                steps += 1
            target = rank_2 if source is rank_0 else rank_0
            target.sendall(frame(passing.kind, passing.body, value=passing.value))
    return steps


def run_with_fault(step=None, victim=None, number=None, timeout=30):
    """Signals `victim` once rank 0 has answered `step`. Returns the steps and the outcomes."""
    common = product.socket_settings(3) | SHORT | {"TB_TIMEOUT_SEC": timeout}
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        own = [{}, {}, {"TB_MASTER_PORT": server.getsockname()[1]}]
        ranks = [product.Process(TEST, common | {"TB_RANK": rank} | env, with_json=rank == 0)
                 for rank, env in enumerate(own)]

        def before_step(reached):
            if reached == step:
                ranks[victim].popen.send_signal(number)
                wait_for(lambda: state_of(ranks[victim].popen.pid) in (None, "T"))

        try:
            wait_for(lambda: "TB_MASTER_PORT" in ranks[0].text())
            with socket.create_connection(("127.0.0.1", common["TB_MASTER_PORT"])) as rank_0, \
                    server.accept()[0] as rank_2:
                steps = relay(rank_0, rank_2, before_step)
            return steps, {rank: ranks[rank].finish(30) for rank in range(3) if rank != victim}
        finally:
            for rank in ranks:
                rank.kill()


@pytest.fixture(scope="module")
def num_steps():
    steps, outcomes = run_with_fault()
    assert steps > 8 and {outcome.status for outcome in outcomes.values()} == {0}
    return steps


@pytest.mark.parametrize("victim", (0, 2))
@pytest.mark.parametrize("number, timeout, verdict", [
    (signal.SIGKILL, 30, "is lost: its connection closed"),
    (signal.SIGSTOP, 6, "has been silent for 6 s"),
], ids=("killed", "stopped"))
def test_after_each_step_of_a_run(num_steps, victim, number, timeout, verdict):
    runs = side_by_side(lambda step: run_with_fault(step, victim, number, timeout)[1],
                        [(step,) for step in range(num_steps - 1)], at_once=12)
    for step, outcomes in enumerate(runs):
        for rank, outcome in outcomes.items():
            said = outcome.out + outcome.err
            assert outcome.status == 1, (step, rank, said)
            assert f"[ERROR] {name(victim)} {verdict}" in said, (step, rank, said)
        if victim != 0:
            assert outcomes[0].json["status"] == "ranks"


def has_joined(rank):
    """Its connection is in its epoll set."""
    with suppress(FileNotFoundError):
        return any("tfd:" in path.read_text()
                   for path in Path(f"/proc/{rank.popen.pid}/fdinfo").iterdir())


def strike_while_joining(victim, number, verdict):
    common = product.socket_settings(3) | SHORT | {"TB_TIMEOUT_SEC": 8}
    with running([product.Process(TEST, common | {"TB_RANK": rank}) for rank in (0, 1)]) as ranks:
        wait_for(lambda: has_joined(ranks[1]))
        ranks[victim].popen.send_signal(number)
        ranks.append(product.Process(TEST, common | {"TB_RANK": 2}))
        joined, late = ranks[1 - victim].finish(20), ranks[2].finish(20)
    assert joined.status == late.status == 1
    assert joined.lines(f"[ERROR] {name(victim)} {verdict}")
    assert late.lines((f"[ERROR] {name(victim)} {verdict}", "[ERROR] rank 2 could not join rank 0"))


def test_while_other_ranks_are_joining():
    side_by_side(strike_while_joining, [(victim, *blow) for victim in (0, 1) for blow in (
        (signal.SIGKILL, "is lost: its connection closed"), (signal.SIGSTOP, "has been silent"))])


@pytest.mark.parametrize("mpi", MPIS)
def test_only_rank_0_prints_under_mpirun(mpi):
    with Job(mpi, 3, *TEST, env=SHORT, program=product.EXECUTABLE) as job:
        assert job.finish() == {0}
        assert job.text().count("Executor: Rank 2 CPU") == 1


def refuse_setting(mpi, variable, value):
    with Job(mpi, 3, *TEST, env={variable: value}, program=product.EXECUTABLE) as job:
        statuses = job.finish()
        # Without MPI_Finalize, MPICH's launcher kills a rank that is slow to exit, and says so.
        may_be_killed = (mpi, variable) == ("mpich", "TB_NIC_FILTER")
        assert statuses == {1} or (may_be_killed and statuses == {signal.SIGKILL})
        assert job.text().count("[ERROR]") == job.text().count(f"[ERROR] {variable}") == 1


def test_a_bad_variable_is_reported_once_under_mpirun():
    side_by_side(refuse_setting, [(mpi, *setting) for mpi in MPIS for setting in (
        ("NIC_TRAFFIC_CLASS", 256), ("TB_NIC_FILTER", "("))])


def strike_in_the_timed_loop(directory, mpi, victim, number, verdict):
    result = directory / f"{mpi}.{victim}.{number}.json"
    env = ENDLESS | {"TB_TIMEOUT_SEC": MPI_TIMEOUT_SEC, "OUTPUT_JSON": result}
    with Job(mpi, 4, *TEST, env=env, program=product.EXECUTABLE) as job:
        wait_for(lambda: "NUM_ITERATIONS" in job.text())
        pids = [job.pid(rank) for rank in range(4)]
        time.sleep(0.1)
        os.kill(pids[victim], number)
        assert job.finish().isdisjoint({0, 2})
        assert f"[ERROR] {name(victim)} {verdict}" in job.text()
        assert job.text().count("[ERROR]") <= 2, job.text()
        wait_for(lambda: not any(map(state_of, pids)))
    if victim != 0:
        assert json.loads(result.read_text())["status"] == "ranks"


@pytest.mark.parametrize("victim, number, verdict", [
    (0, signal.SIGSTOP, f"has been silent for {MPI_TIMEOUT_SEC} s"),
    (2, signal.SIGSTOP, f"has been silent for {MPI_TIMEOUT_SEC} s"),
    (2, signal.SIGTERM, "was interrupted"),
])
def test_in_the_timed_loop_under_mpirun(victim, number, verdict, tmp_path):
    side_by_side(strike_in_the_timed_loop,
                 [(tmp_path, mpi, victim, number, verdict) for mpi in MPIS])
