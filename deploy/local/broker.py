"""One Apache Kafka broker in KRaft mode on loopback, for trials, tests and benchmarks.

It needs Java 17 and Maven. `python -m deploy.local.broker` runs one until Ctrl-C.
"""

import argparse
import fcntl
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

HOST = "127.0.0.1"
CLUSTER_ID = "YmVsaWVmd2F4LWxvY2FsLg"
TIMEOUT_SECONDS = 120
# The optimising compiler repays its cost only under longer loads than ours.
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m")

SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    # A killed broker cannot come back until its old session has expired.
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 500,
}


class BrokerError(Exception):
    """The broker, or one of its tools, could not be run."""


class Broker:
    """A broker that keeps its data in `folder`, and its address across restarts.

    With `users` (name to password) it also listens on `secure_address`, for SASL PLAIN over TLS.
    There a user may do only what `allow` has granted; `address` stays open to all.
    `cpu` pins it to one core, on Linux. However this process ends, the broker ends with it.
    """

    def __init__(
        self,
        folder: Path,
        *,
        port: int | None = None,
        settings: Mapping[str, object] | None = None,
        users: Mapping[str, str] | None = None,
        cpu: int | None = None,
    ) -> None:
        self.folder = folder.resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log = self.folder / "broker.log"
        self.certificate = self.folder / "certificate.pem"
        plain_port, secure_port, controller_port = free_ports(3)
        self.address = f"{HOST}:{port or plain_port}"
        self.secure_address = f"{HOST}:{secure_port}"
        self._users = dict(users or {})
        self._cpu = cpu
        self._process: subprocess.Popen[bytes] | None = None
        self._running = ExitStack()

        listeners = f"PLAINTEXT://{self.address},CONTROLLER://{HOST}:{controller_port}"
        self._settings = {
            **SINGLE_NODE,
            "log.dirs": self.folder / "data",
            "controller.quorum.voters": f"1@{HOST}:{controller_port}",
            "listeners": listeners,
            **(self._secure_settings(listeners) if users else {}),
            **(settings or {}),
        }

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.kill()

    @property
    def process(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            raise BrokerError("the broker has not been started")
        return self._process

    def start(self) -> None:
        """Starts on whatever data the folder holds, and returns once clients are served."""
        properties = self.folder / "server.properties"
        properties.write_text("".join(f"{k}={v}\n" for k, v in self._settings.items()))
        if not (self.folder / "data" / "meta.properties").exists():
            _run(_java("kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", properties))
        command = _java("kafka.Kafka", properties)
        with self.log.open("wb") as log:
            self._process = self._running.enter_context(tethered(command, log.fileno(), self._cpu))
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while b"Kafka Server started" not in self.log.read_bytes():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                causes = [line for line in self.log.read_text().splitlines() if "Exception" in line]
                raise BrokerError(f"Kafka did not start: {causes[0] if causes else self.log}")
            time.sleep(0.05)

    def stop(self) -> None:
        """Shuts down cleanly, so that the next start has no log to recover."""
        self.thaw()
        self.process.terminate()
        self.process.wait(TIMEOUT_SECONDS)
        self.kill()

    def kill(self) -> None:
        self._running.close()

    def freeze(self) -> None:
        """Leaves every connection open and answers on none, as a hung host does."""
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def client_settings(self, user: str) -> dict[str, str]:
        """The librdkafka properties with which `user` connects to `secure_address`."""
        return {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(self.certificate),
            "sasl.mechanism": "PLAIN",
            "sasl.username": user,
            "sasl.password": self._users[user],
        }

    def allow(self, user: str, *grant: str) -> None:
        """Grants rights in the words of kafka-acls: "--consumer", "--topic=t", "--group=g"."""
        principal = f"--allow-principal=User:{user}"
        _tool(self.address, "AclCommand", "--add", "--force", principal, *grant)

    def _secure_settings(self, listeners: str) -> dict[str, object]:
        key, key_store = self.folder / "key.pem", self.folder / "key-store.pem"
        request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={HOST} -addext subjectAltName=IP:"
        _run(["openssl", *(request + HOST).split(), "-keyout", key, "-out", self.certificate])
        key_store.write_bytes(key.read_bytes() + self.certificate.read_bytes())
        logins = " ".join(f'user_{name}="{password}"' for name, password in self._users.items())
        return {
            "listeners": f"{listeners},SASL_SSL://{self.secure_address}",
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL"
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": key_store,
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f"org.apache.kafka.common.security.plain.PlainLoginModule required {logins};"
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }


def create_topic(
    address: str, name: str, partitions: int = 1, settings: Mapping[str, str] | None = None
) -> None:
    """Returns once the topic is listed and all its partitions are served."""
    admin = AdminClient({"bootstrap.servers": address})
    topic = NewTopic(name, partitions, config=dict(settings or {}))
    admin.create_topics([topic], request_timeout=TIMEOUT_SECONDS)[name].result()
    while name not in admin.list_topics(timeout=TIMEOUT_SECONDS).topics:
        time.sleep(0.02)
    total_offsets(address, [name])


def total_offsets(address: str, topics: Sequence[str]) -> int:
    """The sum of the end offsets of those topics that exist.

    A new topic or a restarted broker lists partitions before it leads them, so this waits.
    """
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with Consumer({"bootstrap.servers": address, "group.id": "unused"}) as consumer:
        while time.monotonic() < deadline:
            with suppress(KafkaException):
                listed = consumer.list_topics(timeout=10).topics
                return sum(
                    consumer.get_watermark_offsets(TopicPartition(topic, partition), 10)[1]
                    for topic in listed.keys() & topics
                    for partition in listed[topic].partitions
                )
            time.sleep(0.05)
    raise BrokerError(f"{address} does not serve {', '.join(topics)}")


def group_lag(address: str, group: str) -> dict[tuple[str, int], int]:
    """The lag of each (topic, partition), as Kafka's own kafka-consumer-groups reports it."""
    tool = "consumer.group.ConsumerGroupCommand"
    lines = _tool(address, tool, "--describe", "--group", group).splitlines()
    rows = [line.split() for line in lines if line.startswith(f"{group} ")]
    return {(row[1], int(row[2])): int(row[5]) for row in rows if row[5] != "-"}


def _tool(address: str, name: str, *arguments: str) -> str:
    """Runs the class `name` of org.apache.kafka.tools, and returns what it printed."""
    return _run(_java(f"org.apache.kafka.tools.{name}", "--bootstrap-server", address, *arguments))


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def tethered(
    command: Sequence[str | Path], log: int, cpu: int | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """A process group that is killed when the block ends, or when this process dies."""
    pinned = [] if cpu is None else ["taskset", "--cpu-list", str(cpu)]
    process = subprocess.Popen([*pinned, *command], stdout=log, stderr=log, start_new_session=True)
    # `read` returns when our end of the pipe closes, which not even kill -9 prevents.
    watch = ["sh", "-c", f"read _; kill -9 -{process.pid} 2>/dev/null"]
    with process, subprocess.Popen(watch, stdin=subprocess.PIPE, start_new_session=True):
        yield process


def missing_programs() -> list[str]:
    return [name for name in ("java", "mvn") if shutil.which(name) is None]


def _jars() -> Path:
    """Kafka's jars, fetched into the user's cache by whichever process asks first."""
    pom = Path(__file__).with_name("pom.xml")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "beliefwax"
    jars = cache / f"kafka-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.exists():
            print(f"Fetching Apache Kafka into {jars}", file=sys.stderr)
            partial = jars.with_suffix(".partial")
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
            _run(["mvn", "--quiet", "--batch-mode", "--file", pom, *goal])
            partial.rename(jars)
    return jars


def _java(*arguments: str | Path) -> list[str | Path]:
    if missing := missing_programs():
        raise BrokerError(f"{' and '.join(missing)} not found: install Java 17 and Maven")
    return ["java", *QUICK_START, "-cp", _jars() / "*", *arguments]


def _run(command: Sequence[str | Path]) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise BrokerError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description="Run Apache Kafka on loopback until Ctrl-C.")
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--data", type=Path, help="keep topics here (default: discard on exit)")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with (
            suppress(KeyboardInterrupt),
            tempfile.TemporaryDirectory(prefix="beliefwax-kafka-") as scratch,
            Broker(options.data or Path(scratch), port=options.port) as broker,
        ):
            print(f"Kafka is listening on {broker.address}. Ctrl-C stops it.", file=sys.stderr)
            raise BrokerError(f"Kafka exited with status {broker.process.wait()}")
    except BrokerError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
