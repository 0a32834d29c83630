import pytest

from beliefwax.flows.distilling.sources import read_file
from beliefwax.producer.updater.exchange import read_exchange
from beliefwax.schemas.errors import BeliefwaxError


def test_a_spreadsheets_capitals_are_read(tmp_path):
    (path := tmp_path / "talk.csv").write_text("Agent,Prompt,Response\nscout,Where?,Below.\n")
    [read] = [read for chunk in read_file(path) for read in chunk]
    assert read_exchange(read.record).response == "Below."


def test_other_columns_are_refused_by_name(tmp_path):
    (path := tmp_path / "talk.csv").write_text("agent,question,answer\nscout,Where?,Below.\n")
    with pytest.raises(BeliefwaxError, match=r"talk\.csv: exchanges need the columns `prompt`"):
        list(read_file(path))
