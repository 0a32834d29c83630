"""What can be known of deploy/ without a container engine."""

import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import typer
import yaml
from prometheus_client import REGISTRY

from beliefwax.cli.app import app
from beliefwax.cli.serve import DEFAULT_PORT
from beliefwax.flows.process.metrics import CATALOGUE
from beliefwax.schemas.messages import OUTCOMES
from beliefwax.service.access import Access
from tests.tools import require_tool

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
COMMANDS = typer.main.get_command(app).commands
TEXT = "\n".join(
    path.read_text()
    for path in [*DEPLOY.rglob("*"), ROOT / "docs" / "deploy.md"]
    if path.suffix in (".yaml", ".yml", ".json", ".md") or path.name == "Dockerfile"
)


def load(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def tool(name, *arguments):
    done = subprocess.run(
        [require_tool(name), *arguments], cwd=DEPLOY, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def parse(arguments, variables, monkeypatch):
    """A container's settings, as the real command line reads them."""
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    name, *rest = arguments
    return COMMANDS[name].make_context(name, rest).params


def panel_queries():
    panels = json.loads((DEPLOY / "grafana/dashboards/beliefwax.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]


def alert_rules():
    return [rule for group in load("prometheus/alerts.yml")["groups"] for rule in group["rules"]]


def test_every_variable_exists():
    known = {option.envvar for command in COMMANDS.values() for option in command.params}
    known |= {"BELIEFWAX_TOKEN_FILE", "BELIEFWAX_READ_TOKEN_FILE"}  # no flag may hold a secret
    assert set() < set(re.findall(r"BELIEFWAX_\w+", TEXT)) <= known


def test_every_metric_label_and_outcome_exists():
    labels = {series.name: series.labels for series in CATALOGUE}
    standard = {sample.name for metric in REGISTRY.collect() for sample in metric.samples}
    assert set() < set(re.findall(r"\bbeliefwax_\w+", TEXT)) <= labels.keys()
    assert set(re.findall(r'outcome=\\?"(\w+)', TEXT)) <= set(OUTCOMES)
    if Path("/proc").exists():  # where prometheus-client has its process metrics
        assert set(re.findall(r"\bprocess_\w+", TEXT)) <= standard
    for query in panel_queries() + [rule["expr"] for rule in alert_rules()]:
        used = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))
        used += re.findall(r'(\w+)="', query)
        for metric in re.findall(r"beliefwax_\w+", query):
            assert set(used) <= {"job", *labels[metric]}, query


def test_the_image_is_not_root_and_its_context_holds_the_whole_package():
    assert re.findall(r"^USER (\d+)", (DEPLOY / "Dockerfile").read_text(), re.M) == ["10001"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = set(project["tool"]["setuptools"]["package-dir"].values())
    needed |= {"pyproject.toml", "constraints.txt", project["project"]["readme"]}
    assert set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M)) == needed


def test_compose_services_parse_and_find_each_other(monkeypatch):
    services = load("compose.yaml")["services"]
    ours = {
        name: parse(service["command"], service["environment"], monkeypatch)
        for name, service in services.items()
        if "build" in service
    }
    assert ours.keys() == {"topics", "flow", "simulator"}
    advertised = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert all(f"//{settings['kafka']}," in advertised for settings in ours.values())
    [scraped] = load("prometheus/prometheus.yml")["scrape_configs"][0]["static_configs"]
    assert scraped["targets"] == [ours["flow"]["metrics_address"].replace("0.0.0.0", "flow")]


def test_the_served_port_is_published_and_its_token_is_a_secret_outside_version_control():
    compose = load("compose.yaml")
    flow, [(name, secret)] = compose["services"]["flow"], compose["secrets"].items()
    assert flow["command"][0] == "serve"
    assert f"127.0.0.1:{DEFAULT_PORT}:{DEFAULT_PORT}" in flow["ports"]
    assert flow["secrets"] == [name]
    assert flow["environment"]["BELIEFWAX_TOKEN_FILE"] == f"/run/secrets/{name}"
    assert f"/deploy/{Path(secret['file']).parent}/" in (ROOT / ".gitignore").read_text().split()
    assert re.search(r"/source\[.*serve", (DEPLOY / "Dockerfile").read_text())


def test_compose_publishes_on_loopback_only_and_mounts_what_exists():
    services = json.loads(tool("docker-compose", "config", "--format", "json"))["services"].values()
    assert {port["host_ip"] for each in services for port in each.get("ports", ())} == {"127.0.0.1"}
    mounts = [mount for each in services for mount in each.get("volumes", ())]
    assert all(Path(mount["source"]).is_dir() for mount in mounts if mount["type"] == "bind")


def test_the_pods_settings_parse_and_agree_with_the_pod(monkeypatch, tmp_path):
    kustomization = load("kubernetes/kustomization.yaml")
    [flow] = load("kubernetes/stateful-set.yaml")["spec"]["template"]["spec"]["containers"]
    variables = dict(line.split("=") for line in kustomization["configMapGenerator"][0]["literals"])
    settings = parse(flow["args"], variables | {flow["env"][0]["name"]: "1"}, monkeypatch)
    ports = {port["name"]: port["containerPort"] for port in flow["ports"]}

    assert settings["process_id"] == 1
    assert settings["addresses"].split(",") == [
        f"beliefwax-{index}.beliefwax:{ports['cluster']}"
        for index in range(kustomization["replicas"][0]["count"])
    ]
    assert settings["metrics_address"] == f"0.0.0.0:{ports['metrics']}"
    mounts = {mount["name"]: Path(mount["mountPath"]) for mount in flow["volumeMounts"]}
    for setting, volume in {
        "store": "store",
        "state_dir": "state",
        "kafka_config": "kafka",
    }.items():
        assert Path(settings[setting]).parent == mounts[volume]
    assert settings["port"] == ports["http"]
    for variable in flow["env"][1:]:
        file = tmp_path / Path(variable["value"]).relative_to(mounts["tokens"])
        file.write_text(f"made-up-token-for-{file.name}")
        monkeypatch.setenv(variable["name"], str(file))
        assert f"--from-file {file.name}" in TEXT
    access = Access.from_environment(settings["host"])
    assert access.may_write("Bearer made-up-token-for-token")
    assert not access.may_write("Bearer made-up-token-for-read-token")
    startup = flow["startupProbe"]
    assert 300 < settings["peer_timeout"] < startup["periodSeconds"] * startup["failureThreshold"]


def test_kustomize_builds_pods_that_find_each_other_behind_a_fence():
    built = {
        "Http" if each["metadata"]["name"] == "beliefwax-http" else each["kind"]: each
        for each in yaml.safe_load_all(tool("kubectl", "kustomize", "kubernetes"))
    }
    pods, service = built["StatefulSet"]["spec"], built["Service"]["spec"]
    labels, [flow] = pods["template"]["metadata"]["labels"], pods["template"]["spec"]["containers"]
    assert pods["selector"]["matchLabels"] == service["selector"] == labels
    assert pods["serviceName"] == built["Service"]["metadata"]["name"]
    assert (pods["podManagementPolicy"], service["publishNotReadyAddresses"]) == ("Parallel", True)
    assert flow["envFrom"][0]["configMapRef"]["name"] == built["ConfigMap"]["metadata"]["name"]

    policy, peers = built["NetworkPolicy"]["spec"], {"podSelector": {"matchLabels": labels}}
    [port] = [port["containerPort"] for port in flow["ports"] if port["name"] == "cluster"]
    assert policy["podSelector"] == peers["podSelector"]
    allowed = [rule["from"] for rule in policy["ingress"] if {"port": port} in rule["ports"]]
    assert allowed == [[peers]]

    http = built["Http"]["spec"]
    assert http["selector"] == labels | {"apps.kubernetes.io/pod-index": "0"}
    [port] = [
        p["containerPort"] for p in flow["ports"] if p["name"] == http["ports"][0]["targetPort"]
    ]
    assert any({"port": port} in rule["ports"] for rule in policy["ingress"])


@pytest.mark.parametrize(
    "check", ["check config prometheus/prometheus.yml", "test rules prometheus/alerts.test.yml"]
)
def test_promtool_passes(check):
    assert "SUCCESS" in tool("promtool", *check.split())


def test_every_alert_is_seen_to_fire():
    cases = [
        case
        for test in load("prometheus/alerts.test.yml")["tests"]
        for case in test["alert_rule_test"]
    ]
    fired = {case["alertname"] for case in cases if case["exp_alerts"]}
    assert fired == {rule["alert"] for rule in alert_rules()}


def test_every_panel_holds_valid_promql(tmp_path):
    rules = [
        {"record": f"panel_{number}", "expr": query.replace("$__rate_interval", "1m")}
        for number, query in enumerate(panel_queries())
    ]
    (tmp_path / "rules.yml").write_text(yaml.dump({"groups": [{"name": "a", "rules": rules}]}))
    assert f"{len(rules)} rules found" in tool("promtool", "check", "rules", tmp_path / "rules.yml")
