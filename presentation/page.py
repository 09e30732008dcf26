"""Self-contained HTML pages. Every value in one is escaped, and the page can load nothing."""

import jinja2


def render(package: str, template: str, **values: object) -> str:
    """Fill a template from `package`'s `templates` folder. It may extend `frame.html`."""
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
    return environment.get_template(template).render(values)
