"""How much of the machine this process may use."""

import contextlib
import math
import os
from pathlib import Path


def allowed() -> set[int]:
    """The cores on which this process may run."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def quota(root: Path = Path("/")) -> float:
    """How many cores' time Linux grants: the tightest limit on this process's control group and those above it."""
    groups, limits = {Path()}, [math.inf]  # a container sees its own group as the top one
    with contextlib.suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text("utf-8").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                groups |= {own, *own.parents}
    for group in groups:
        for mount, names in ("", ["cpu.max"]), ("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
            folder = root / "sys/fs/cgroup" / mount / group
            with contextlib.suppress(OSError, ValueError):  # no limit is "max" in one version, and -1 in the other
                time, period = map(int, b" ".join((folder / name).read_bytes() for name in names).split())
                if time > 0 and period > 0:
                    limits.append(time / period)
    return min(limits)


def default_threads() -> int:
    """One for each core, within the quota and `OMP_NUM_THREADS`."""
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return math.ceil(min(len(allowed()), quota(), int(limit) if limit.isdecimal() and int(limit) else math.inf))
