"""The HTML report."""

from recsys_assets.settings.section import Section


class ReportSettings(Section):
    """The HTML report."""

    item: str = ""
    """The id of the item whose neighbours are mapped before and after PCR-CA; empty picks a popular one."""
