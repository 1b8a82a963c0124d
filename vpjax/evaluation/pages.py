"""Renders the HTML pages. Each is one file, with no script and no external resource, and explains its terms."""

import base64
import dataclasses
from typing import Any

import jinja2
from matplotlib.figure import Figure

from vpjax.evaluation import glossary, plots


@dataclasses.dataclass(frozen=True)
class Image:
    """Holds a figure's title, its caption, and its SVG in Base64."""

    title: str
    caption: str
    svg_base64: str


def encode_image(title: str, caption: str, figure: Figure) -> Image:
    """Renders `figure` for a page, where it has `title` and `caption`."""
    return Image(title, caption, base64.b64encode(plots.render_svg(figure)).decode())


def render_page(template_name: str, **values: Any) -> str:
    """Fills the template `template_name` of this package with `values`, which are escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("vpjax.evaluation", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.globals |= {"glossary": glossary.TERMS, "find_definition": glossary.find_definition}
    return environment.get_template(template_name).render(values)
