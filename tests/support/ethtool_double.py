"""Made-up ethtool statistics for the interfaces of one rank.

    statistics = Statistics(tmp_path)
    statistics.write("ens0", {"rx_prio3_bytes": 0})
    fabric.node(nic(files=named("ens0")), env=statistics.settings)
"""

import tempfile
from pathlib import Path

from support import doubles


def named(interface):
    """The sysfs files that make `interface` a simulated port's own."""
    return {"ports/1/gid_attrs/ndevs/0": interface}


class Statistics:
    def __init__(self, directory):
        self._dir = Path(tempfile.mkdtemp(prefix="ethtool-", dir=directory))
        self.settings = {"LD_PRELOAD": doubles.BUILD_DIR / "ethtool/libtb_ethtool_shim.so",
                         "TB_ETHTOOL_DOUBLE": self._dir}

    def write(self, interface, values):
        """Also works during a run."""
        draft = self._dir / f".{interface}"
        draft.write_text("".join(f"{name} {value}\n" for name, value in values.items()))
        draft.replace(self._dir / interface)
