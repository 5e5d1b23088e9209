"""Fills a template, as one HTML file that needs nothing else."""

from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from shieldcast import wording
from shieldcast.views import tables


def render(template: str, **values: object) -> str:
    pages = Environment(
        loader=PackageLoader("shieldcast.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    shared = {
        "say": wording,
        "tables": tables,
        "plotly": get_plotlyjs(),
        "version": version("shieldcast"),
    }
    return pages.get_template(template).render(values | shared)
