"""Self-contained HTML pages. Every value in one is escaped, and the page can load nothing."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from pathlib import Path

import jinja2


def render(package: str, template: str, **values: object) -> str:
    """Fill a template from `package`'s `templates` folder. It may extend `frame.html`.

    A file beside it of the same name, ending in `.js`, is the one script that the page may run.
    """
    environment = _environment(package)
    beside = files(package) / "templates" / f"{Path(template).stem}.js"
    script = beside.read_text(encoding="utf-8") if beside.is_file() else ""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = environment.get_template(template)
    return page.render(values, script=script, script_hash=f"sha256-{digest}")


@cache
def _environment(package: str) -> jinja2.Environment:
    loaders = [jinja2.PackageLoader(name) for name in (package, "presentation")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = "{:,}".format
    environment.filters["minute"] = lambda time: time[:16].replace("T", " ")
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
