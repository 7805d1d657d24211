"""The explorer page and what it asks for. It shows the champion, and its lists are not logged as served."""

from pathlib import Path

from fastapi import APIRouter, FastAPI
from fastapi.responses import FileResponse

from recsys_assets.recommender import profiles
from recsys_assets.reports.arms import CHAMPION
from recsys_assets.serving import schemas
from recsys_assets.serving.batching import Batcher
from recsys_assets.serving.following import Following

_FILES = Path(__file__).parent / "explorer"
_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}
_CATEGORIES_OFFERED = 500


def add_explorer(app: FastAPI, models: Following, batcher: Batcher) -> None:
    routes = APIRouter(prefix="/explore", tags=["explorer"])

    @routes.post("/visit")
    async def visit(asked: schemas.RecommendRequest) -> schemas.ExploredVisit:
        model, visitor = models.arms[CHAMPION], asked.request()
        answer = await batcher.recommend(model, visitor, asked.k, asked.rules)
        return schemas.ExploredVisit(await batcher.run(profiles.visit_profile, model, visitor), answer)

    @routes.post("/item")
    def item(asked: schemas.SimilarRequest) -> schemas.ExploredItem:
        model = models.arms[CHAMPION]
        similar = model.similar(asked.item_id, asked.k, **dict(asked.rules))
        return schemas.ExploredItem(profiles.item_profile(model, asked.item_id), similar)

    @routes.post("/find")
    def find(asked: schemas.FindRequest) -> schemas.Found:
        model = models.arms[CHAMPION]
        names, members = model.selector.categories
        categories = sorted(names.names((-members.lengths).argsort()[:_CATEGORIES_OFFERED]))
        return schemas.Found(profiles.find_users(model, asked.text), profiles.find_items(model, asked.text), categories)

    def add_file(path: str, name: str) -> None:
        app.get(path, include_in_schema=False)(lambda: FileResponse(_FILES / name, headers=_HEADERS))

    app.include_router(routes)
    add_file("/", "index.html")
    add_file("/explorer.js", "explorer.js")
    add_file("/explorer.css", "explorer.css")
