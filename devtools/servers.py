"""Real Apache Kafka and Redis on loopback, for tests, the soak run and `make services`."""

import base64
import json
import logging
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

import redis
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from devtools.credentials import Credentials
from devtools.java import java_command
from devtools.processes import HOST, Server, find_program, free_port, run_program

SCRAM_MECHANISMS = ("SCRAM-SHA-256", "SCRAM-SHA-512")

SINGLE_BROKER = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "log.dirs": "data",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
}

QUICK_AND_SMALL = {
    "offsets.topic.num.partitions": "1",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "500",
    # After a crash the broker cannot register again until its old session has run out.
    "broker.session.timeout.ms": "3000",
    "broker.heartbeat.interval.ms": "250",
    "num.network.threads": "1",
    "num.io.threads": "2",
    "background.threads": "2",
    "group.coordinator.threads": "1",
    "log.cleaner.dedupe.buffer.size": str(16 << 20),
    "log.cleaner.backoff.ms": "500",
    "log.index.size.max.bytes": str(1 << 20),
}

LOG_SETTINGS = """\
appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%d %p %c{1} %m%n
rootLogger.level=WARN
rootLogger.appenderRef.out.ref=out
"""


class KafkaServer(Server):
    """One combined broker and controller, with a plain listener at `address`.

    With `credentials` it has two more: `sasl_address` (TLS, then PLAIN or SCRAM) and
    `mutual_tls_address` (TLS with a client certificate). `settings` are broker properties.
    """

    name = "Kafka"

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        credentials: Credentials | None = None,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(folder, port, credentials, settings)
        self.address = f"{HOST}:{self.port}"
        self.sasl_address = f"{HOST}:{free_port()}"
        self.mutual_tls_address = f"{HOST}:{free_port()}"
        self._controller_address = f"{HOST}:{free_port()}"

    def prepare(self) -> list[str]:
        java = [*java_command(), "-Dlog4j2.configurationFile=log4j2.properties"]
        (self.folder / "log4j2.properties").write_text(LOG_SETTINGS)
        self.settings_file.write_text(
            "".join(f"{key}={value}\n" for key, value in self._properties().items())
        )
        if not (self.folder / "data" / "meta.properties").exists():
            run_program([*java, *self._format_arguments()], self.folder)
        return [*java, "kafka.Kafka", str(self.settings_file)]

    def answers(self) -> bool:
        # The client logs every failed try as an error, and here they are expected.
        logger = logging.getLogger("kafka")
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            with KafkaAdminClient(
                bootstrap_servers=self.address,
                bootstrap_timeout_ms=5000,
                reconnect_backoff_max_ms=100,
            ) as admin:
                admin.list_topics()
        except KafkaError:
            return False
        finally:
            logger.setLevel(level)
        return True

    def _properties(self) -> dict[str, str]:
        listeners = [f"PLAINTEXT://{self.address}"]
        security = {}
        if self.credentials:
            listeners += [f"SASL_SSL://{self.sasl_address}", f"SSL://{self.mutual_tls_address}"]
            security = _kafka_security(self.credentials)
        return {
            **SINGLE_BROKER,
            **QUICK_AND_SMALL,
            **security,
            "controller.quorum.voters": f"1@{self._controller_address}",
            "listeners": ",".join([*listeners, f"CONTROLLER://{self._controller_address}"]),
            "advertised.listeners": ",".join(listeners),
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL"
            ),
            **self.settings,
        }

    def _format_arguments(self) -> list[str]:
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        arguments = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster}"]
        if self.credentials:
            account = f"[name={self.credentials.username},password={self.credentials.password}]"
            arguments += [f"--add-scram={mechanism}={account}" for mechanism in SCRAM_MECHANISMS]
        return [*arguments, f"--config={self.settings_file}"]


def _kafka_security(credentials: Credentials) -> dict[str, str]:
    def inline(path: Path) -> str:
        return path.read_text().replace("\n", "\\n")

    modules = "org.apache.kafka.common.security"
    scram = f"{modules}.scram.ScramLoginModule required;"
    return {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": inline(credentials.server_key),
        "ssl.keystore.certificate.chain": inline(credentials.server_cert),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.certificates": inline(credentials.ca),
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": ",".join(["PLAIN", *SCRAM_MECHANISMS]),
        "listener.name.sasl_ssl.plain.sasl.jaas.config": (
            f"{modules}.plain.PlainLoginModule required "
            f'user_{credentials.username}="{credentials.password}";'
        ),
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
    }


class RedisServer(Server):
    """Redis with an append-only file and no eviction. `url` holds no password.

    With `credentials` it speaks only TLS and wants the password. `settings` are lines of
    redis.conf, read at each start.
    """

    name = "Redis"

    @property
    def data(self) -> Path:
        return self.folder / "data"

    @property
    def url(self) -> str:
        return f"{'rediss' if self.credentials else 'redis'}://{HOST}:{self.port}/0"

    def prepare(self) -> list[str]:
        program = find_program("redis-server", "redis-server")
        self.data.mkdir(exist_ok=True)
        settings = {
            "bind": HOST,
            "port": str(self.port),
            "dir": "data",
            "appendonly": "yes",
            "save": '""',
            "maxmemory-policy": "noeviction",
            # Keeps the command line, by which `make services-down` knows its own server.
            "set-proc-title": "no",
            **self._security(),
            **self.settings,
        }
        self.settings_file.write_text(
            "".join(f"{key} {value}\n" for key, value in settings.items())
        )
        return [program, str(self.settings_file)]

    def answers(self) -> bool:
        try:
            with self.client() as client:
                return bool(client.ping())
        except redis.RedisError:
            return False

    def client(self) -> redis.Redis:
        if self.credentials is None:
            return redis.Redis.from_url(self.url)
        return redis.Redis.from_url(
            self.url,
            password=self.credentials.password,
            ssl_ca_certs=str(self.credentials.ca),
            ssl_certfile=str(self.credentials.client_cert),
            ssl_keyfile=str(self.credentials.client_key),
        )

    def wipe(self) -> None:
        """Crash, lose the disk, and come back empty."""
        self.kill()
        shutil.rmtree(self.data)
        self.start()

    def _security(self) -> dict[str, str]:
        if self.credentials is None:
            return {}
        return {
            "port": "0",
            "tls-port": str(self.port),
            "tls-cert-file": json.dumps(str(self.credentials.server_cert), ensure_ascii=False),
            "tls-key-file": json.dumps(str(self.credentials.server_key), ensure_ascii=False),
            "tls-ca-cert-file": json.dumps(str(self.credentials.ca), ensure_ascii=False),
            "tls-auth-clients": "optional",
            "tls-cluster": "yes",
            "tls-replication": "yes",
            "requirepass": self.credentials.password,
            "masterauth": self.credentials.password,
        }
