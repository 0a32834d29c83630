"""Delta tables hold each ledger's rows exactly once, in a folder and on a real S3 server."""

import json
import shutil
from contextlib import suppress

import polars as pl
import pytest
from msgspec.structs import replace
from polars.testing import assert_frame_equal
from pyarrow.fs import FileSelector, FileType, LocalFileSystem, S3FileSystem

from beliefwax.analytics import BeliefwaxError, Store
from beliefwax.connectors.lake import lake_url
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.flows.upkeep.export import Exporter
from deploy.local.broker import free_ports, tethered
from tests.faults.harness import Flow, episodes, killed_at
from tests.support import beliefwax, episode, wait_for, write_lines
from tests.tools import require_tool

LEDGERS = ("belief_updates", "events_episodes", "dead_letters", "progress", "queen_lines")
KEY, SECRET = "made-up-key", "made-up-secret"


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """SeaweedFS with the bucket `lake`, and an environment that leads only there."""
    ports = dict(zip(("master", "volume", "filer", "s3"), free_ports(4), strict=True))
    grpc = dict(zip(ports, free_ports(4), strict=True))
    identity = {
        "name": "t",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin"],
    }
    (tmp_path / "s3.json").write_text(json.dumps({"identities": [identity]}))
    (tmp_path / "weed").mkdir()
    command = [require_tool("weed"), "server", "-s3", f"-dir={tmp_path / 'weed'}", "-ip=127.0.0.1"]
    command += [
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-master.peers=none",
        "-s3.port.iceberg=0",
    ]
    command += [
        "-master.volumeSizeLimitMB=64",
        "-volume.max=100",
        f"-s3.config={tmp_path / 's3.json'}",
    ]
    command += [f"-{name}.port={port}" for name, port in ports.items()]
    command += [f"-{name}.port.grpc={port}" for name, port in grpc.items()]
    endpoint = f"http://127.0.0.1:{ports['s3']}"
    variables = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET}
    variables |= {"REGION": "us-east-1", "ALLOW_HTTP": "true", "EC2_METADATA_DISABLED": "true"}
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("HOME", str(tmp_path))

    def has_bucket():
        with suppress(OSError):
            files.create_dir("lake")
            return True

    with (tmp_path / "weed.log").open("w") as log, tethered(command, log.fileno()):
        files = S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            endpoint_override=endpoint,
            region="us-east-1",
            allow_bucket_creation=True,
        )
        wait_for(has_bucket)
        yield "s3://lake/beliefs", files, "lake"


@pytest.fixture
def folder(tmp_path):
    return str(tmp_path / "lake"), LocalFileSystem(), str(tmp_path / "lake")


def assert_exported(store, url):
    for name in LEDGERS:
        found, expected = pl.read_delta(f"{url}/{name}"), Store(store).ledger(name)
        assert_frame_equal(
            found.sort(pl.exclude("tags", "files")), expected.sort(pl.exclude("tags", "files"))
        )


def has_name(files, root, name):
    def holds(path):
        with files.open_input_file(path) as file:
            content = file.read()
        is_data = path.endswith(".parquet")
        return name.encode() in content or (
            is_data and name in repr(pl.read_parquet(content).rows())
        )

    listed = files.get_file_info(FileSelector(root, recursive=True))
    return any(holds(each.path) for each in listed if each.type == FileType.File)


@pytest.mark.parametrize("where", ["folder", "s3"])
def test_rows_arrive_once_across_crashes_and_forget_reaches_them(where, request, tmp_path):
    (url, files, root), store = request.getfixturevalue(where), tmp_path / "store"
    own = [episode(owner_agent_id="zebedee"), b"{zebedee"]
    log = write_lines(tmp_path / "episodes.jsonl", [*episodes(0, 300), *own])
    with Flow(
        log, "--follow", "--store", store, "--export-to", url, "--checkpoint-every", 0.2
    ) as flow:
        flow.until(
            lambda: (
                (store / "exports.json").exists()
                and "progress" in (store / "exports.json").read_text()
            )
        )
        write_lines(log, episodes(300, 600))  # into a file that the export has partly read
        flow.until(lambda: Store(store).ledger("belief_updates").height == 601)
    beliefwax("run", write_lines(log, episodes(600, 700)), "--store", store)
    killed_at("exported", "export", "--store", store, "--to", url)
    beliefwax("export", "--store", store, "--to", url)
    assert_exported(store, url)
    assert has_name(files, root, "zebedee")

    beliefwax("forget", "--agent", "zebedee", "--store", store)
    assert not has_name(files, root, "zebedee")
    beliefwax("run", write_lines(log, episodes(700, 800)), "--store", store, "--export-to", url)
    assert_exported(store, url)
    assert Store(store).ledger("belief_updates").height == 800


def test_it_adds_to_no_table_that_another_history_has_filled(folder, tmp_path):
    log, store = write_lines(tmp_path / "episodes.jsonl", episodes(0, 10)), tmp_path / "store"
    beliefwax("run", log, "--store", store)
    restored = StoreFolder(shutil.copytree(store, tmp_path / "restored"))
    beliefwax("run", write_lines(log, episodes(10, 20)), "--store", store, "--export-to", folder[0])
    with pytest.raises(BeliefwaxError, match="as after a restore"):
        Exporter(restored, folder[0]).catch_up()
    restored.save(replace(restored.existing_manifest(), id="another"))
    with pytest.raises(BeliefwaxError, match="of another store"):
        Exporter(restored, folder[0]).catch_up()
    restored.exports_file.write_text("{")
    with pytest.raises(BeliefwaxError, match=r"exports\.json: damaged"):
        Exporter(restored, folder[0]).catch_up()


@pytest.mark.parametrize(
    "url", ["s3://key:secret@bucket/x", "s3://bucket/x?token=secret", "ftp://host"]
)
def test_a_url_with_a_secret_is_refused_without_repeating_it(url):
    with pytest.raises(BeliefwaxError, match="no credentials") as refusal:
        lake_url(url)
    assert "secret" not in str(refusal.value)
