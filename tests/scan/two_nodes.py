"""Runs a command on two Ray nodes on loopback: once until Ctrl-C, and again while one node is killed."""

import itertools
import os
import signal
import sys
from contextlib import suppress

from ray.cluster_utils import Cluster

from skysift.cli import main
from skysift.scan import journal
from skysift.scan.cluster.connection import confined
from skysift.scan.cluster.pool import Pool

with confined():
    cluster = Cluster()
    node = {"include_dashboard": False, "num_cpus": 1, "resources": {"TPU": 0}}
    cluster.add_node(no_monitor=True, include_log_monitor=False, **node)
    doomed = cluster.add_node(**node)

start, taken, dispatched = Pool.start, Pool._taken, itertools.count(1)


def start_both(pool):
    start(pool)
    with pool._changed:
        assert pool._changed.wait_for(lambda: len(pool._ready) == 2, 120)


def interrupting(pool, *arguments):
    if next(dispatched) == 4:
        os.kill(os.getpid(), signal.SIGINT)
    return taken(pool, *arguments)


def killing(pool, *arguments):
    """With the three tasks before this one under way, each node has at least one."""
    if next(dispatched) == 4:
        cluster.remove_node(doomed, allow_graceful=False)
    return taken(pool, *arguments)


signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
journal.GRACE, Pool.start, Pool._taken = 0, start_both, interrupting
sys.argv += ["--cluster", cluster.address]
try:
    with suppress(SystemExit):
        main()
    Pool._taken, dispatched = killing, itertools.count(1)
    main()
finally:
    cluster.shutdown()
