"""Filling the templates beside this file. Every value is escaped, and shown as a terminal would show it."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from hybridray.cli.output import Size
from hybridray.model.text import printable


def _shown(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.2f}"
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.3g} s" if seconds >= 1 or not seconds else f"{seconds * 1000:.3g} ms"
    return f"{seconds / 60:.3g} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


_templates = Environment(
    loader=PackageLoader("hybridray.cli.html", ""),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {"size": Size, "duration": _duration, "count": "{:,}".format}


def filled(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)
