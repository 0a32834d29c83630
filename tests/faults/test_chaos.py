"""kill -9, again and again, while all seven streams flow and a reader looks on.

`make chaos` sets CHAOS_KILLS=200. CHAOS_SEED picks another trial, and NO_TOUCH=1 takes the touch
of all state out of the product, which must make this fail.
"""

import json
import os
import random
import signal
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

from beliefwax.analytics import Store
from beliefwax.producer import Producer
from beliefwax.producer.simulator import simulate
from beliefwax.schemas.catalog import STREAMS
from deploy.local.broker import create_topic
from tests.faults.harness import Flow, assert_undisturbed, last_published, producer
from tests.faults.inject.sitecustomize import STEPS
from tests.fuzz import as_table
from tests.support import beliefwax, write_lines

KILLS = int(os.environ.get("CHAOS_KILLS", "14"))
SEED = int(os.environ.get("CHAOS_SEED", "1"))
KAFKA_KEYS = {"episodes": "owner_agent_id", "answers": "session", "scenes": "room"}
PORTIONS_PER_KILL = 12


class Feeder:
    """Deals the simulation out in small portions, with repeats and bad records among them.

    Every second portion goes to Kafka as Arrow.
    """

    def __init__(self, folder, address, prefix, chance):
        simulate(folder / "simulated", events=400 * KILLS, agents=150, seed=SEED)
        self.files = [folder / f"{stream}.jsonl" for stream in STREAMS if stream not in KAFKA_KEYS]
        self._folder, self._prefix, self._chance = folder, prefix, chance
        self._client, self._framer = producer(address), Producer(address, prefix)
        self._portions = defaultdict(list)
        for stream in STREAMS:
            lines = (folder / "simulated" / f"{stream}.jsonl").read_bytes().splitlines()
            for index, line in enumerate(lines):
                portion = index * KILLS * PORTIONS_PER_KILL // len(lines)
                self._portions[portion].append((stream, line))
        for stream in KAFKA_KEYS:
            create_topic(address, prefix + stream, 3)
        for file in self.files:
            file.touch()

    def deal(self, before):
        """The next portion, if it is numbered below `before`."""
        if not self._portions or min(self._portions) >= before:
            return False
        portion = self._portions.pop(number := min(self._portions))
        if number % 2:
            portion = self._send_frames(portion)
        for stream, line in portion:
            copies = [line, *self._chance.choices([[], [line], [line[1:]]], [94, 4, 2])[0]]
            if stream in KAFKA_KEYS:
                for copy in copies:
                    key = json.loads(line)[KAFKA_KEYS[stream]]
                    self._client.produce(self._prefix + stream, copy, key)
            else:
                write_lines(self._folder / f"{stream}.jsonl", copies)
        assert self._client.flush(60) == 0
        return True

    def _send_frames(self, portion):
        """Gives what is left for the files."""
        for stream in KAFKA_KEYS:
            if events := [json.loads(line) for own, line in portion if own == stream]:
                odd = [self._chance.choice(events), events[0] | {"ms": -1}]
                self._framer.send_frame(stream, as_table(events + odd))
        self._framer.flush()
        return [(stream, line) for stream, line in portion if stream not in KAFKA_KEYS]


def look_on(store, over):
    """Gives how often the rows were seen to grow. They must never repeat or vanish."""
    seen, growths, is_last = set(), 0, False
    while not is_last:
        is_last = over.wait(0.3)
        rows = Store(store).ledger("belief_updates")
        now = set(rows.drop("tags").hash_rows())
        origins = rows.select("source", "partition", "offset", "episode_id", "place")
        assert not origins.is_duplicated().any()
        assert seen <= now
        seen, growths = now, growths + (seen != now)
    return growths


def kill_once(flow, step, feeder, turn, chance):
    """Feed the run until it dies: by itself at its step, or else at a random moment."""
    began, limit = time.monotonic(), (turn + 1) * PORTIONS_PER_KILL
    if step is None and chance.random() < 0.3:
        time.sleep(chance.uniform(0, 1.5))  # somewhere in its start-up
        return
    while flow.process.poll() is None and flow.get("/readyz")[0] != 200:
        assert time.monotonic() < began + 120, flow.log
        time.sleep(0.05)
    for _ in range(chance.randint(1, PORTIONS_PER_KILL) if step is None else PORTIONS_PER_KILL):
        if flow.process.poll() is None and feeder.deal(limit):
            time.sleep(chance.uniform(0, 0.2))
    if step is not None:
        flow.process.terminate()  # one more checkpoint, in which every step is reached
        assert flow.process.wait(120) in (-signal.SIGKILL, 0), flow.log
    assert flow.process.poll() in (None, -signal.SIGKILL, 0), flow.log


def test_ledgers_survive_any_number_of_kills(broker, prefix, tmp_path):
    chance, store = random.Random(SEED), tmp_path / "store"
    feeder = Feeder(tmp_path, broker.address, prefix, chance)
    kafka = ("--kafka", broker.address, "--topic-prefix", prefix)
    publishing = (*kafka, "--publish", "--create-topics")
    steps, kills, processes = cycle([*STEPS, *[None] * (3 if KILLS < 50 else 10)]), Counter(), 1
    feeder.deal(1)  # so that every kill has rows to lose
    beliefwax("run", *feeder.files, *kafka, "--until-caught-up", "--store", store)
    assert Store(store).ledger("belief_updates").height

    over = threading.Event()
    with ThreadPoolExecutor() as pool:
        onlooker = pool.submit(look_on, store, over)
        try:
            for attempt in range(2 * KILLS):
                if kills.total() == KILLS:
                    break
                step, turn = next(steps), kills.total()
                processes = chance.choice([n for n in (1, 2, 3) if n != processes])
                # Often without some source, so that a replay differs from what crashed.
                sources = [file for file in feeder.files if chance.random() < 0.7]
                sources += publishing if not sources or chance.random() < 0.75 else ()
                feeder.deal((turn + 1) * PORTIONS_PER_KILL)
                faults = {"KILL_AT": f"{step}:{chance.randint(1, 2)}"} if step else {}
                flags = ("--processes", processes, "--checkpoint-every", chance.choice([0.1, 0.3]))
                follow = ["--follow"] if sources[0] in feeder.files else []
                print(attempt, step, processes, len(sources), flush=True)
                with Flow(*sources, *follow, "--store", store, *flags, faults=faults) as flow:
                    kill_once(flow, step, feeder, turn, chance)
                kills[step] += flow.process.returncode == -signal.SIGKILL
            while feeder.deal(KILLS * PORTIONS_PER_KILL):
                pass
            beliefwax("run", *feeder.files, *publishing, "--until-caught-up", "--store", store)
        finally:
            over.set()
    print("kills by step:", dict(kills))
    assert kills.total() == KILLS
    assert KILLS < 50 or all(kills[step] for step in STEPS)
    assert onlooker.result() > 1
    assert_undisturbed(store, *feeder.files, *kafka, "--until-caught-up")
    published = last_published(broker.address, f"{prefix}beliefs")
    assert published.drop("version").rows() == Store(store).beliefs().rows()
