"""Runs commands, each with a deadline, on this machine or on one that ssh reaches.

Another machine must have the programs at the same paths.
"""

import os
import re
import secrets
import shlex
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

Settings = Mapping[str, object]

CANNOT_RUN, TIMED_OUT, NOT_FOUND = 77, 124, 127
KILL_AFTER_SEC, SSH_SEC = 5, 15

# What describes the network must be the same on both machines.
NETWORK_VARIABLE = re.compile(r"NIC_.*|IB_.*|ROCE_VERSION|IP_ADDRESS_FAMILY|TB_NIC_FILTER")

running: set[subprocess.Popen[bytes]] = set()


def stop_on_signals() -> None:
    """Makes an interrupt, a hang-up or SIGTERM end the commands, and raise KeyboardInterrupt."""
    def stop(*_: object) -> None:
        for process in list(running):
            process.terminate()
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)


def network_settings() -> Settings:
    return {name: value for name, value in os.environ.items() if NETWORK_VARIABLE.fullmatch(name)}


@dataclass
class Done:
    status: int
    output: str


@dataclass(frozen=True)
class Host:
    ssh_name: str | None = None

    def address(self) -> str:
        return self.ssh_name.rpartition("@")[2] if self.ssh_name else "127.0.0.1"

    def run(self, command: Sequence[object], settings: Settings | None = None,
            seconds: int = 600) -> Done:
        shell = ["sh"]
        if self.ssh_name:
            shell = ["ssh", "-oBatchMode=yes", f"-oConnectTimeout={SSH_SEC}", "--", self.ssh_name,
                     "sh"]
        # On standard input, so that no value meets a login shell or shows in a process list.
        script = "".join(f"export {shlex.quote(f'{name}={value}')}\n"
                         for name, value in {**network_settings(), **(settings or {})}.items())
        script += (f"exec timeout --foreground -k {KILL_AFTER_SEC} {seconds} "
                   f"{shlex.join(map(str, command))} </dev/null\n")
        try:
            process = subprocess.Popen(shell, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                       stderr=subprocess.STDOUT)
        except FileNotFoundError as error:
            return Done(NOT_FOUND, str(error))
        running.add(process)
        try:
            output, _ = process.communicate(os.fsencode(script), seconds + KILL_AFTER_SEC + SSH_SEC)
            return Done(process.returncode, output.decode(errors="replace"))
        except subprocess.TimeoutExpired as expired:
            process.kill()
            return Done(TIMED_OUT, (expired.output or b"").decode(errors="replace"))
        finally:
            running.discard(process)


HERE = Host()


def address_from(peer: Host) -> str:
    """The name by which `peer` reaches this machine."""
    if peer == HERE:
        return HERE.address()
    return os.environ.get("TB_MASTER_ADDR") or socket.gethostname()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def run_two_ranks(peer: Host, command: Sequence[object], settings: Sequence[Settings],
                  seconds: int = 600) -> list[Done]:
    """Runs TransferBench with rank 0 here and rank 1 on `peer`, each with its own settings."""
    job = {"TB_NUM_RANKS": 2, "TB_MASTER_ADDR": address_from(peer),
           "TB_MASTER_PORT": os.environ.get("TB_MASTER_PORT") or free_port(),
           "TB_JOB_TOKEN": secrets.token_hex(16)}
    with ThreadPoolExecutor() as pool:
        ranks = [pool.submit(host.run, command, {**job, "TB_RANK": rank, **settings[rank]}, seconds)
                 for rank, host in enumerate((HERE, peer))]
        return [rank.result() for rank in ranks]
