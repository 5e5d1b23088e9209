"""A MkDocs hook that lists a module's public names for mkdocstrings, so no page repeats them."""

import inspect
import re
from importlib import import_module


def on_page_markdown(markdown, **_):
    return re.sub(r"<!-- public names of (\S+) -->", lambda found: entries(found[1]), markdown)


def entries(module_name):
    """Return a directive for each public function, then for each public class."""
    module = import_module(module_name)
    public = [getattr(module, name) for name in sorted(module.__all__)]
    listed = [*filter(inspect.isroutine, public), *filter(inspect.isclass, public)]
    return "\n\n".join(f"::: {each.__module__}.{each.__qualname__}" for each in listed)
