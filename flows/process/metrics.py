"""/metrics, /healthz and /readyz. Bytewax's own server would bind every interface."""

import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from beliefwax.flows.background.alerts import RAISED
from beliefwax.flows.process.gauges import Gauges, why_unhealthy, why_unready
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.messages import OUTCOMES

Samples = Iterable[tuple[tuple[object, ...], float]]


class Series(NamedTuple):
    name: str
    labels: tuple[str, ...]
    description: str
    samples: Callable[[Gauges], Samples]


def _records(gauges: Gauges) -> Samples:
    keys = [(stream, outcome) for stream in STREAMS for outcome in OUTCOMES]
    return [(key, gauges.records[key]) for key in keys]


def _keys(gauges: Gauges) -> Samples:
    by_model: Counter[tuple[object, ...]] = Counter()
    for (model, _), keys in gauges.keys.items():
        by_model[model,] += keys
    return by_model.items()


def _single(value: Callable[[Gauges], float]) -> Callable[[Gauges], Samples]:
    return lambda gauges: [((), value(gauges))]


CATALOGUE = (
    Series(
        "beliefwax_records_read_total",
        ("stream",),
        "Records read.",
        lambda gauges: [((stream,), gauges.records[stream, "read"]) for stream in STREAMS],
    ),
    Series(
        "beliefwax_records_total", ("stream", "outcome"), "Records, by how they ended.", _records
    ),
    Series(
        "beliefwax_lag_records",
        ("stream", "topic", "partition"),
        "Offsets between the reader and the end of a partition.",
        lambda gauges: [(at, lag) for at, lag in gauges.lag.items() if at.partition is not None],
    ),
    Series(
        "beliefwax_checkpoint_age_seconds",
        (),
        "Time since the last checkpoint was published.",
        _single(lambda gauges: time.time() - gauges.checkpoint_at),
    ),
    Series(
        "beliefwax_checkpoint_duration_seconds",
        (),
        "The last checkpoint, from staging its files to publishing them.",
        _single(lambda gauges: gauges.checkpoint_seconds),
    ),
    Series(
        "beliefwax_state_keys", ("model",), "Beliefs, sessions, rooms or agents in state.", _keys
    ),
    Series(
        "beliefwax_broker_errors_total",
        (),
        "Errors from Kafka clients, and probes that got no answer.",
        _single(lambda gauges: gauges.broker_errors),
    ),
    Series(
        "beliefwax_broker_up",
        (),
        "1 while Kafka answers probes.",
        _single(lambda gauges: gauges.broker_reachable),
    ),
    Series(
        "beliefwax_registry_up",
        (),
        "0 while records wait for a schema registry that does not answer.",
        _single(lambda gauges: gauges.registry_reachable),
    ),
    Series(
        "beliefwax_restarts_total",
        (),
        "Restarts of the worker group by the supervisor.",
        _single(lambda gauges: gauges.restarts),
    ),
    Series(
        "beliefwax_alerts_total",
        ("state",),
        "Domains that turned `hard`, and modules that turned `ALERT` or `DEGRADED`.",
        lambda _: [((state,), count) for state, count in RAISED.items()],
    ),
)


class _Figures(Collector):
    def __init__(self, latest: Callable[[], Gauges]) -> None:
        self._latest = latest

    def collect(self) -> Iterator[Metric]:
        gauges = self._latest()
        for series in CATALOGUE:
            family = series.name.removesuffix("_total")
            metric = Metric(
                family, series.description, "gauge" if family == series.name else "counter"
            )
            for values, value in series.samples(gauges):
                labels = dict(zip(series.labels, map(str, values), strict=True))
                metric.add_sample(series.name, labels, float(value))
            yield metric


def serve(address: tuple[str, int], latest: Callable[[], Gauges], checkpoint_every: float) -> None:
    """Serve for the life of the process."""
    checks = {"/healthz": why_unhealthy, "/readyz": why_unready}

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                status, body = 200, generate_latest()
            elif path in checks:
                why = checks[path](latest(), checkpoint_every, time.time())
                status, body = 503 if why else 200, f"{why or 'ok'}\n".encode()
            else:
                status, body = 404, b"try /metrics, /healthz or /readyz\n"
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET

    try:
        server = Server((address[0].strip("[]"), address[1]), Handler)
    except OSError as error:
        raise BeliefwaxError(
            f"cannot serve metrics on {address[0]}:{address[1]}: {error.strerror}; "
            "choose another --metrics-address"
        ) from error
    REGISTRY.register(_Figures(latest))
    threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
