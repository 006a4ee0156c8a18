"""Rendering of a self-contained HTML report."""

from base64 import b64encode
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader

from nidaug.files import write_text


class Section(NamedTuple):
    """A report section whose `content` is a table, a PNG image or a list of lines."""

    title: str
    content: pd.DataFrame | bytes | list[str] | None
    caption: str = ""


def write_page(path: Path, title: str, conclusions: list[str], sections: Iterable[Section]) -> None:
    """Write `conclusions` and the non-empty `sections` to the HTML file `path`."""
    environment = Environment(loader=PackageLoader("nidaug.reporting", "."), autoescape=True)
    environment.tests["table"] = lambda content: isinstance(content, pd.DataFrame)
    environment.tests["image"] = lambda content: isinstance(content, bytes)
    environment.filters["base64"] = lambda png: b64encode(png).decode()
    sections = [item for item in sections if item.content is not None and len(item.content)]
    template = environment.get_template("page.html.j2")
    write_text(path, template.render(title=title, conclusions=conclusions, sections=sections))
