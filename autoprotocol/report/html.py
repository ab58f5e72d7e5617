"""Self-contained HTML pages."""

from typing import Any

import jinja2

from autoprotocol.estimators.robustness import DESCRIPTION
from autoprotocol.forward.model import unit_of


def filled(template: str, **values: Any) -> str:
    """Render one of this package's Jinja templates. Values are escaped, as users choose names."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("autoprotocol", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "unit": unit_of,
        "g": _significant,
        "percent": "{:.2%}".format,
    }
    return environment.get_template(template).render(mismatch_note=DESCRIPTION, **values)


def _significant(value: float, digits: int = 4) -> str:
    return f"{value:.{digits}g}"
