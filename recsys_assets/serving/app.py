"""The HTTP interface."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST

from recsys_assets.errors import RecsysError
from recsys_assets.health.problems import timestamp
from recsys_assets.recommender import request as asking
from recsys_assets.recommender.answers import Audience, Recommendations
from recsys_assets.reports.arms import CHALLENGER, CHAMPION
from recsys_assets.serving import schemas
from recsys_assets.serving.batching import Batcher
from recsys_assets.serving.experiment import Assignment, ListLog
from recsys_assets.serving.exploring import add_pages, explorer_routes
from recsys_assets.serving.guard import Access, Guard, Load, refuse
from recsys_assets.serving.health import Condition, HomeMonitor
from recsys_assets.serving.monitoring import Measured, Metrics
from recsys_assets.serving.reloader import ModelReloader
from recsys_assets.settings.rules import Rules


def create_app(models: ModelReloader, access: Access) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with models.running():
            yield

    settings, batcher, metrics = models.settings.serving, Batcher(), Metrics()
    load, monitor = Load(settings.most_waiting), HomeMonitor(models.home, models.settings)
    list_log = ListLog(models.home.root / "served", models.settings.input.events) if settings.log_lists else None
    app = FastAPI(
        title="recsys-assets",
        version=version("recsys-assets"),
        lifespan=lifespan,
        docs_url=None,  # FastAPI's own page needs a CDN
        redoc_url=None,
        max_body_size=schemas.MOST_BYTES,
        responses={
            413: {"description": f"The body is over {schemas.MOST_BYTES:,} bytes.", "content": {"text/plain": {}}},
            "4XX": {"model": schemas.Refusal, "description": "The cause, and the way out."},
        },
        exception_handlers={RecsysError: _mistake, RequestValidationError: _malformed},
    )
    app.add_middleware(Guard, access=access, load=load)
    app.add_middleware(Measured, metrics=metrics)

    # The guard checks the token. This only declares it, for clients made from the OpenAPI document.
    guarded = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False))] if access.token else [])

    def assigned(user_id: str | None, response: Response) -> Assignment:
        given = models.assign(user_id)
        response.headers.update({"X-Request-Id": given.request_id, "X-Arm": given.arm})
        return given

    def record(given: Assignment, user_id: str | None, answer: Recommendations, offset: int) -> None:
        metrics.lists.labels(given.arm, str(answer.fallback).lower()).inc()
        if list_log and user_id:
            list_log.write(user_id, given.request_id, answer.items, offset)

    async def served(visit: asking.Request, k: int, offset: int, rules: Rules, response: Response) -> Recommendations:
        visit = replace(visit, user_id=models.visible(visit.user_id))
        given = assigned(visit.user_id, response)
        answer = await batcher.recommend(given.recommender, visit, k, rules, offset)
        record(given, visit.user_id, answer, offset)
        return answer

    @guarded.post("/recommend")
    async def recommend(asked: schemas.RecommendRequest, response: Response) -> Recommendations:
        """A list for a user, for an anonymous history, or for a user with their latest items."""
        return await served(asked.request(asked.list, asked.window), asked.k, asked.offset, asked.rules, response)

    @guarded.post("/page")
    async def page(asked: schemas.PageRequest, response: Response) -> schemas.Rows:
        """Several lists for one visitor. Each leaves out the items of those above it."""
        user_id = models.visible(asked.user_id)
        rows = [
            (replace(asked.request(row.list, row.window), user_id=user_id), row.k, row.offset, row.rules)
            for row in asked.rows
        ]
        given = assigned(user_id, response)
        answers = await batcher.run(given.recommender.distinct_rows, rows)
        for row, answer in zip(asked.rows, answers, strict=True):
            record(given, user_id, answer, row.offset)
        return schemas.Rows(answers)

    @guarded.post("/rerank")
    async def rerank(asked: schemas.RerankRequest, response: Response) -> Recommendations:
        """Your own candidates, best first. Seen ones stay; delisted, unpublished and unknown ones don't."""
        return await served(asked.request(), len(asked.candidates), 0, Rules.among(asked.candidates), response)

    @guarded.post("/together")
    async def together(asked: schemas.TogetherRequest, response: Response) -> Recommendations:
        """What goes with an item or a basket."""
        user_id = models.visible(asked.user_id)
        given = assigned(user_id, response)
        # In a thread of its own: the first call counts every basket.
        answer = await asyncio.to_thread(given.recommender.together, asked.item_ids, user_id, **asked.keywords())
        record(given, user_id, answer, asked.offset)
        return answer

    @guarded.post("/audience")
    def audience(asked: schemas.AudienceRequest) -> Audience:  # in a thread of its own: it scores every user
        """The users who are likeliest to choose an item next."""
        return models.arms[CHAMPION].audience(asked.item_id, asked.k, repeats=asked.repeats)

    @guarded.post("/score")
    async def score(asked: schemas.ScoreRequest) -> schemas.Scores:
        """The ranker's score for each item."""
        model = models.assign(asked.user_id).recommender
        user_id = models.visible(asked.user_id) or ""  # no user has an empty id
        scores = await batcher.run(model.score_items, user_id, asked.item_ids)
        unknown = model.unknown(asked.item_ids)
        return schemas.Scores(model.version, scores.tolist(), model.bundle.model.pcr_ca.on_impressions, unknown)

    @guarded.post("/similar")
    async def similar(asked: schemas.SimilarRequest) -> Recommendations:
        """The items most like one."""
        return await batcher.run(partial(models.arms[CHAMPION].similar, asked.item_id, **asked.keywords()))

    @guarded.post("/search")
    def search(asked: schemas.SearchRequest) -> Recommendations:  # in a thread of its own: loading the model is slow
        """The items whose text is closest in meaning to the query. The first call loads the text model."""
        return models.arms[CHAMPION].search(asked.query, **asked.keywords())

    def failing(home: Condition) -> dict[str, bool]:
        return models.failing | {"list_log": bool(list_log and list_log.failing)} | home.failing

    @app.get("/health")
    async def health() -> schemas.Health:
        """What is being served. The status is 200 as long as the server answers, whatever is failing."""
        arms, home = models.arms, await monitor.condition()
        return schemas.Health(
            model_version=arms[CHAMPION].version,
            challenger_version=arms[CHALLENGER].version if CHALLENGER in arms else None,
            snapshot=models.snapshot_version,
            failing=[part for part, fails in failing(home).items() if fails],
            simulated=arms[CHAMPION].snapshot.simulated,
            last_event=timestamp(home.times.get("event")),
            last_good_run=timestamp(home.times.get("good_run")),
            last_failure=timestamp(home.times.get("failure")),
        )

    @app.get("/ready", responses={503: {"model": schemas.Health, "description": "No room for more requests."}})
    async def ready(response: Response) -> schemas.Health:
        """Whether to send traffic here. The port opens only once the model is warm."""
        response.status_code = 503 if load.full else 200
        return await health()

    @guarded.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        """In Prometheus's text format."""
        versions, home = {arm: model.version for arm, model in models.arms.items()}, await monitor.condition()
        return Response(metrics.text(versions, failing(home), home.times), media_type=CONTENT_TYPE_LATEST)

    guarded.include_router(explorer_routes(models, batcher))
    app.include_router(guarded)
    add_pages(app)
    return app


async def _mistake(_: Request, error: RecsysError) -> Response:
    return refuse(422, str(error))


async def _malformed(request: Request, error: RequestValidationError) -> Response:
    if "json" not in request.headers.get("content-type", ""):
        return refuse(415, "Send a JSON object, with the header Content-Type: application/json.")
    problems = [
        f"{'.'.join(map(str, each['loc'][1:]))[:100] or 'body'}: {each['msg'].removeprefix('Value error, ')}."
        for each in error.errors()[:5]
    ]
    return refuse(422, f"{' '.join(problems).replace('tuple', 'list')} The fields are at /docs.")
