"""Frames: many events of one stream in one message, as an Arrow IPC stream.

`unpacking.unpack` checks a frame and gives its columns, and `rows.frame_rows` makes them ready for
the decode step. This module itself loads no pyarrow.
"""

MARKER = b"\xff\xff\xff\xff"
"""How an IPC stream begins. No UTF-8 text does, and nothing in Confluent's wire format."""
MEDIA_TYPE = "application/vnd.apache.arrow.stream"

MAX_ROWS = 250_000
MAX_UNPACKED_BYTES = 64 * 1024 * 1024
MAX_COLUMNS = 1000
"""The members of structs and lists count too."""
