"""Starting the server."""

import gc
import socket

import uvicorn

from recsys_assets import progress
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.reports.arms import CHAMPION
from recsys_assets.reports.text import SIMULATED
from recsys_assets.serving.app import create_app
from recsys_assets.serving.guard import Access
from recsys_assets.serving.reloader import ModelReloader
from recsys_assets.settings.root import Settings


def serve(home: Home, settings: Settings, host: str, port: int, access: Access) -> None:
    models = ModelReloader(home, settings)
    app, champion = create_app(models, access), models.arms[CHAMPION]
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise RecsysError(f"Can't listen on {host}, port {port}: {error}. Give another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if champion.snapshot.simulated:
        progress.say(SIMULATED)
    address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    progress.say(f"Serving champion {champion.version}. The explorer is at {address}, and the API at {address}/docs")
    del champion  # or it would outlive its replacement
    gc.collect()
    gc.freeze()  # walking torch's many objects would stall a request at each full collection
    uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=10)).run([listener])
