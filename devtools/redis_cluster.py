"""A real Redis Cluster on loopback: three primaries, each with a replica."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from typing import Any, Self

from redis.crc import REDIS_CLUSTER_HASH_SLOTS as SLOTS

from devtools.credentials import Credentials
from devtools.processes import HOST, START_SECONDS, ServerError, free_port
from devtools.servers import RedisServer

PRIMARIES = 3
QUICK_FAILOVER = {
    "cluster-enabled": "yes",
    "cluster-node-timeout": "2000",
    "cluster-replica-validity-factor": "0",  # however far behind it is
    "cluster-allow-replica-migration": "no",
    "repl-diskless-sync-delay": "0",
    # Until it has been sent something, a replica is not listed among its slots' nodes.
    "repl-ping-replica-period": "1",
}


def ask(node: RedisServer, *command: Any) -> Any:
    with node.client() as client:
        return client.execute_command(*command)


class RedisCluster:
    """`url` names the first two nodes."""

    def __init__(self, folder: Path, credentials: Credentials | None = None) -> None:
        self.nodes = [
            RedisServer(
                folder / str(number),
                credentials=credentials,
                settings=QUICK_FAILOVER | {"cluster-port": str(free_port())},
            )
            for number in range(2 * PRIMARIES)
        ]
        self.url = self.nodes[0].url.removesuffix("/0") + f",{HOST}:{self.nodes[1].port}/0"

    def __enter__(self) -> Self:
        try:
            self._form()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for node in self.nodes:
            node.kill()

    def holders(self, slot: int) -> list[RedisServer]:
        """The slot's primary, and then its replica."""
        ranges = ask(next(node for node in self.nodes if node.running), "CLUSTER", "SLOTS")
        found = next(nodes for first, last, *nodes in ranges if first <= slot <= last)
        by_port = {node.port: node for node in self.nodes}
        return [by_port[port] for _, port, *_ in found]

    def promote(self, replica: RedisServer) -> None:
        """A planned failover, which loses nothing."""
        ask(replica, "CLUSTER", "FAILOVER")
        _wait(lambda: _is_primary(replica) and self._is_whole())

    @contextmanager
    def losing_writes(self, slot: int) -> Iterator[None]:
        """What the slot's primary takes meanwhile is not replicated. Then it crashes, its replica
        is elected, and it comes back as that one's replica."""
        primary, replica = self.holders(slot)
        _wait(lambda: _offset(primary) == _offset(replica))
        ask(replica, "CONFIG", "SET", "masteruser", "nobody", "masterauth", "wrong")
        ask(primary, "CLIENT", "KILL", "TYPE", "replica")
        try:
            yield
        finally:
            primary.kill()
            _wait(lambda: _is_primary(replica))
            password = replica.credentials.password if replica.credentials else ""
            ask(replica, "CONFIG", "SET", "masteruser", "", "masterauth", password)
            primary.start()
            _wait(self._is_whole)

    @contextmanager
    def moving(self, slot: int, target: RedisServer, first: list[bytes]) -> Iterator[None]:
        """Reshard a slot of a cluster that has no password, pausing once `first` have moved."""
        source = self.holders(slot)[0]
        ask(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", _id(source))
        ask(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", _id(target))
        migrate = "MIGRATE", HOST, target.port, "", 0, 10_000, "KEYS"
        try:
            ask(source, *migrate, *first)
            yield
        finally:
            while keys := ask(source, "CLUSTER", "GETKEYSINSLOT", slot, 1000):
                ask(source, *migrate, *keys)
            for node in (target, source):
                ask(node, "CLUSTER", "SETSLOT", slot, "NODE", _id(target))
            _wait(self._is_whole)

    def _form(self) -> None:
        for number, node in enumerate(self.nodes):
            node.start()
            ask(node, "CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            if number < PRIMARIES:
                first, end = (SLOTS * n // PRIMARIES for n in (number, number + 1))
                ask(node, "CLUSTER", "ADDSLOTSRANGE", first, end - 1)
        for node, other in combinations(self.nodes, 2):
            ask(node, "CLUSTER", "MEET", HOST, other.port, other.settings["cluster-port"])
        _wait(self._agrees)
        for primary, replica in zip(self.nodes, self.nodes[PRIMARIES:], strict=False):
            ask(replica, "CLUSTER", "REPLICATE", _id(primary))
        _wait(self._is_whole)

    def _agrees(self) -> bool:
        views = [sorted(ask(node, "CLUSTER", "SLOTS")) for node in self.nodes]
        return all(view == views[0] for view in views) and all(
            ask(node, "CLUSTER INFO")["cluster_state"] == "ok" for node in self.nodes
        )

    def _is_whole(self) -> bool:
        links = [ask(node, "INFO", "replication").get("master_link_status") for node in self.nodes]
        ranges = ask(self.nodes[0], "CLUSTER", "SLOTS")
        has_replicas = all(len(nodes) == 2 for _, _, *nodes in ranges)
        return links.count("up") == PRIMARIES and has_replicas and self._agrees()


def _id(node: RedisServer) -> bytes:
    return ask(node, "CLUSTER", "MYID")


def _is_primary(node: RedisServer) -> bool:
    return ask(node, "INFO", "replication")["role"] == "master"


def _offset(node: RedisServer) -> int:
    return ask(node, "INFO", "replication")["master_repl_offset"]


def _wait(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise ServerError("The Redis Cluster did not settle.")
        time.sleep(0.1)
