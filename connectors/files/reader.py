"""Reads one stream's files in order, continues each where it stopped, and then reads its pipes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from beliefwax.connectors.files.backlog import Backlog
from beliefwax.connectors.files.feed import Feed, open_feed, source_name
from beliefwax.connectors.files.formats.chunks import Incomplete, mention
from beliefwax.connectors.files.formats.content import Replaced
from beliefwax.connectors.files.inbox import InboxReader
from beliefwax.connectors.files.inputs import FileInputs
from beliefwax.connectors.files.positions import FilePositions
from beliefwax.connectors.files.watch import FileWatch
from beliefwax.connectors.mapping.rows import Batch
from beliefwax.schemas.messages import Counters, Origin


class FileReader:
    """A `watch` names the files in place of `paths`, and then the reader is never done."""

    def __init__(
        self,
        stream: str,
        inputs: FileInputs,
        paths: Sequence[Path],
        saved: Mapping[str, Any] | None = None,
        inbox: Path | None = None,
        watch: FileWatch | None = None,
    ) -> None:
        self._stream = stream
        self._map = inputs.map.get(stream)
        self._positions = FilePositions(saved)
        self._backlog = Backlog(stream, inputs, self._positions)
        self._watch = watch
        self._feed: Feed | None = None
        self._inbox = inbox and InboxReader(inbox, stream, self._positions)
        if watch is None:
            self._backlog.add(paths)

    @property
    def done(self) -> bool:
        return not (self._watch or self.behind or (self._inbox and not self._inbox.done))

    @property
    def behind(self) -> bool:
        return bool(self._feed or self._backlog or (self._inbox and self._inbox.behind))

    def poll(self, counters: Counters, enough: Mapping[str, int]) -> list[Batch]:
        if not (self._feed or self._backlog):
            if self._inbox and (piped := self._inbox.next_batch(counters)):
                return [piped]
            if self._watch is not None:
                self._backlog.add(self._watch.changed(self._stream))
        if not self._feed and self._backlog and (cursor := self._backlog.open_next()):
            self._feed = open_feed(cursor, self._map)
        batch = self._feed and self._read(self._feed, enough[self._stream], counters)
        return [batch] if batch else []

    def snapshot(self) -> dict[str, Any]:
        if self._inbox:
            self._inbox.snapshot()
        return self._positions.snapshot()

    def committed(self) -> None:
        if self._inbox:
            self._inbox.committed()

    def close(self) -> None:
        if self._feed is not None:
            self._feed.cursor.close()

    def _read(self, feed: Feed, at_most: int, counters: Counters) -> Batch | None:
        cursor, bytes_left = feed.cursor, feed.bytes_left
        try:
            batch = feed.poll(at_most)
        except (Incomplete, FileNotFoundError) as error:
            cursor.close()
            self._feed = None
            if isinstance(error, Replaced | FileNotFoundError):
                self._backlog.retry(cursor.origin.path)
            elif self._watch is None:
                raise
            else:
                mention(f"{error}; it is passed over until it changes")
            return None
        counters.bytes_read += max(0, bytes_left - feed.bytes_left)
        if batch or (cursor.is_new and not feed.done):
            origin = Origin(self._stream, source_name(cursor.origin))
            counters.read(origin, len(batch) if batch else 0, cursor.line, feed.bytes_left)
        if feed.done:
            self._feed = None
            if self._watch is not None:
                self._backlog.rest(cursor)
        return batch
