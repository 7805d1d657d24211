"""Prometheus metrics."""

import time
from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self._registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.requests = Counter("recsys_requests", "Requests answered.", ["route", "status"], registry=own)
        self.seconds = Histogram("recsys_request_seconds", "Time to answer.", ["route"], registry=own, buckets=_SECONDS)
        self.lists = Counter("recsys_lists", "Lists served.", ["arm", "fallback"], registry=own)
        self._versions = Gauge("recsys_model_version", "The version an arm serves.", ["arm"], registry=own)
        self._failing = Gauge("recsys_failing", "1 while a part needs attention.", ["part"], registry=own)
        self._times = Gauge("recsys_last_timestamp_seconds", "When it last happened.", ["of"], registry=own)

    def text(
        self, versions: Mapping[str, int | None], failing: Mapping[str, bool], times: Mapping[str, float | None]
    ) -> bytes:
        """What never happened has no time, rather than one in 1970."""
        known = {name: seconds for name, seconds in times.items() if seconds is not None}
        for gauge, values in ((self._versions, versions), (self._failing, failing), (self._times, known)):
            gauge.clear()
            for label, value in values.items():
                gauge.labels(label).set(value or 0)
        return generate_latest(self._registry)


class Measured:
    """Routes are labelled by their pattern, so that callers can't add labels."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self.app(scope, receive, noting)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self.metrics.requests.labels(route, status).inc()
            self.metrics.seconds.labels(route).observe(time.perf_counter() - started)
