"""Names in recovery state. They are store format: a renamed step silently starts from nothing."""

from beliefwax.connectors.kafka.reader import READERS
from beliefwax.connectors.partitions import WRITERS
from beliefwax.schemas.catalog import STREAMS

FLOW = "beliefwax"
SOURCE_STEP = "source"
SINK_STEP = "sink"

FILE_PARTITIONS = {f"files-{stream}": stream for stream in STREAMS}
KAFKA_PARTITIONS = {f"kafka-{index:02}": index for index in range(READERS)}
POSTED = "posted"
REPLAY = "replay"
SOURCE_PARTITIONS = (*FILE_PARTITIONS, *KAFKA_PARTITIONS, POSTED, REPLAY)
WRITER_NAMES = [f"{index:02}" for index in range(WRITERS)]  # Bytewax sorts them as strings
