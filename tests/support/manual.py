"""The README and the pages under docs/, as the tests read them."""

import re

from .projects import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def blocks(page, language):
    """The fenced blocks of one language; `page` is a path, or the name of a page under docs/."""
    return re.findall(rf"^```{language}\n(.*?)^```", (CHECKOUT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
