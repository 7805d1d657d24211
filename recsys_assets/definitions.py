"""What Dagster loads. `RECSYS_HOME` picks the home; the default is `./data`."""

from recsys_assets.defs.graph import definitions
from recsys_assets.home import Home

defs = definitions(Home())
