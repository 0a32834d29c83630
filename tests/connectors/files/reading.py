"""Runs of a file source in this process, through the map and the decode step."""

import pickle
from collections import Counter

from beliefwax.connectors.files.inputs import FileInputs
from beliefwax.connectors.files.reader import FileReader
from beliefwax.connectors.files.survey import survey_files
from beliefwax.connectors.files.watch import FileWatch
from beliefwax.connectors.mapping.step import map_step
from beliefwax.schemas.decoding.batches import decode
from beliefwax.schemas.messages import Counters


class Source:
    """Keeps its position from run to run, as a store does. Each run gives its events."""

    def __init__(self, *paths, stream="episodes", at_most=2, **options):
        self.paths, self.stream, self.at_most, self.options = paths, stream, at_most, options
        self.state = {}
        self.dead_letters = []
        self.counts = Counter()
        self.reader = None

    def start(self, *paths, follow=False):
        inputs = FileInputs(tuple(map(str, paths or self.paths)), follow=follow, **self.options)
        saved = {self.stream: self.state}
        unread = list(survey_files(inputs, lambda s: saved.get(s, {})).get(self.stream, ()))
        watch = FileWatch(inputs) if follow else None
        self.reader = FileReader(self.stream, inputs, unread, self.state, watch=watch)
        return self

    def run(self, *paths):
        return self.start(*paths).drain()

    def drain(self):
        events = self.poll()
        while self.reader.behind:
            events += self.poll()
        return events

    def poll(self):
        """With a checkpoint after it."""
        events = []
        for item in map_step(self.reader.poll(Counters(), {self.stream: self.at_most})):
            if isinstance(item, Counters):
                self.counts += item.counts
                continue
            batch, refused = decode(item)
            events += batch.to_pylist()
            self.dead_letters += [
                (int(item.offsets[at]), refused[at], item.original(at)) for at in sorted(refused)
            ]
        self.state = pickle.loads(pickle.dumps(self.reader.snapshot()))
        return events


def numbers(events):
    """Of events that `tests.support.episode` made."""
    return [int(event["episode_id"].removeprefix("ep-")) for event in events]
