"""Self-contained HTML pages, in which users' names stay text."""

from typing import Any

import jinja2

SIGNATURES = ('<h1>Domain adaptation report</h1>', '<h1>Detection scores</h1>', '<h1>Study</h1>')
"""One of these is near the start of each page that this package writes."""

_environment = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, '.'),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **values: Any) -> str:
    return _environment.get_template(template).render(**values)
