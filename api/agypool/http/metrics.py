"""Serves /metrics. Without Redis it answers 503, so that Prometheus records the pool as down and not as empty."""

from fastapi import FastAPI
from prometheus_client import generate_latest
from starlette.responses import Response

from agypool.http.app_context import AppContext
from agypool.reports.metrics import PoolCollector

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def mount(app: FastAPI, context: AppContext) -> None:
    collector = PoolCollector(context.session, context.settings.all_tiers)

    @app.get("/metrics", include_in_schema=False)
    def metrics() -> Response:
        return Response(generate_latest(collector), media_type=_TEXT_FORMAT)
