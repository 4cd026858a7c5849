"""Reading /metrics, the dashboard and a real Prometheus, for tests."""

import json
import shutil
import subprocess
import time
from collections import Counter
from contextlib import suppress

import httpx
from prometheus_client.parser import text_string_to_metric_families

from support.environment import ROOT, free_port, program, until

OPS = ROOT / "ops"
DASHBOARD = json.loads((OPS / "grafana/dashboards/agypool.json").read_text())
QUERIES = [(panel["title"], target["expr"]) for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
_HTTP = httpx.Client(trust_env=False, timeout=30)


def get(url, token=None, **headers):
    return _HTTP.get(url, headers=headers | ({"Authorization": f"Bearer {token}"} if token else {}))


def promtool(*arguments, **options):
    done = subprocess.run([program("promtool"), *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def __call__(self, name, **labels):
        """The sum of the series with these labels, of which there must be one at least."""
        values = [it.value for it in self._named(name) if labels.items() <= it.labels.items()]
        assert values, f"no series {name} {labels}"
        return sum(values)

    def by(self, name, *labels):
        """What is not zero, by these labels."""
        sums = Counter()
        for sample in self._named(name):
            key = tuple(sample.labels[label] for label in labels)
            sums[key if len(key) > 1 else key[0]] += sample.value
        return dict(+sums)

    def series(self, ending=""):
        return {(it.name, *sorted(it.labels.items())) for it in self.samples if it.name.endswith(ending)}

    def _named(self, name):
        return [sample for sample in self.samples if sample.name == f"agypool_{name}"]


def recorded(jobs):
    """What the totals must be by the jobs' own records, for each metric and its labels."""
    attempts = [(job.tier or "model", attempt) for job in jobs for attempt in job.attempts]
    tokens = Counter()
    for tier, attempt in attempts:
        tokens.update({(kind.removesuffix("_tokens"), tier): count for kind, count in attempt.usage or ()})
    return {
        ("jobs", "state"): Counter(job.state for job in jobs),
        ("jobs_ended_total", "state", "code", "tier"): Counter(
            (job.state, job.error.code if job.error else "none", job.tier or "model") for job in jobs
        ),
        ("attempts_total", "outcome", "tier"): Counter((attempt.outcome, tier) for tier, attempt in attempts),
        ("tokens_total", "kind", "tier"): +tokens,
        ("denials_total", "action"): Counter(denial.action for job in jobs for denial in job.denials),
        ("run_seconds_count", "tier"): Counter(tier for tier, _ in attempts),
        ("queue_wait_seconds_count", "tier"): Counter(job.tier or "model" for job in jobs if job.attempts),
    }


class Prometheus:
    """The query API of one that runs."""

    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def query(self, expression, since=None):
        """At this moment, or over the time `since`. Empty while the server is starting."""
        span = {"start": since, "end": time.time(), "step": 1} if since else {}
        with suppress(httpx.TransportError):
            reply = _HTTP.get(f"{self.url}/api/v1/query{'_range' * bool(since)}", params={"query": expression, **span})
            assert reply.status_code in (200, 503), reply.text
            return reply.json()["data"]["result"] if reply.is_success else []
        return []

    def value(self, expression):
        return sum(float(series["value"][1]) for series in self.query(expression))

    def by(self, name, *labels):
        found = self.query(f"sum by ({', '.join(labels)}) (agypool_{name}) > 0")
        sums = {tuple(it["metric"][label] for label in labels): float(it["value"][1]) for it in found}
        return {key if len(key) > 1 else key[0]: value for key, value in sums.items()}


def as_grafana_sends(expression, instance):
    for name, value in {"$instance": instance, "$__range": "1h", "$__rate_interval": "1m"}.items():
        expression = expression.replace(name, value)
    return expression


class Watch(Prometheus):
    """Starts `serve`, and a Prometheus with the configuration that we ship but a scrape every second."""

    def __init__(self, environment):
        super().__init__(port := free_port())
        self.began, self.server = time.time(), environment.serve()
        self.instance = self.server.url.removeprefix("http://")
        folder = shutil.copytree(
            OPS / "prometheus", environment.folder / "prometheus", ignore=shutil.ignore_patterns("data")
        )
        (folder / "metrics-token").write_text(environment.cli("token", "--metrics").stdout)
        config = folder / "local.yml"
        config.write_text(config.read_text().replace("127.0.0.1:8484", self.instance).replace("15s", "1s"))
        promtool("check", "config", config)
        command = [program("prometheus"), f"--config.file={config}", f"--web.listen-address=127.0.0.1:{port}"]
        with (log := folder / "log").open("wb") as stderr:
            process = subprocess.Popen([*command, f"--storage.tsdb.path={folder}/data"], stderr=stderr)
        process.log = log
        environment.processes.append(process)
        until(lambda: self.value("up"), 60)

    def panel(self, title):
        return sum(self.value(as_grafana_sends(it, self.instance)) for name, it in QUERIES if name == title)

    def says(self, title):
        """The words that a panel shows for its value."""
        panel = next(panel for panel in DASHBOARD["panels"] if panel["title"] == title)
        return panel["fieldConfig"]["defaults"]["mappings"][0]["options"][f"{self.panel(title):.0f}"]["text"]

    def empty_panels(self):
        """Those with a query that gives no number, asked as Grafana would ask it."""
        empty = set()
        for panel in DASHBOARD["panels"]:
            for target in panel.get("targets", ()):
                found = self.query(as_grafana_sends(target["expr"], self.instance), target["range"] and self.began)
                if all(value == "NaN" for it in found for _, value in it.get("values") or [it["value"]]):
                    empty.add(panel["title"])
        return empty

    def firing(self):
        return {it["metric"]["alertname"] for it in self.query("ALERTS")}
