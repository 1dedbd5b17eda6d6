"""Entity linking: find the mentions in a text, retrieve documents for each, and read them to pick one.

A round that lists relations also reads those between the mentions.
"""

from ..mode import Mode
from ..scorer import SINGLES
from .documents import read_documents
from .pipeline import EntityLinking
from .relik import LinkedText, Texts, show
from .scoring import Links
from .settings import variables

MODE = Mode(
    pipeline=EntityLinking,
    request=Texts | str | list[str],
    reply=LinkedText | list[LinkedText],
    scorer=Links,
    text_columns=SINGLES,
    label_columns=("mentions", "spans", "labels"),
    show=show,
    architecture="ForTokenClassification",
    read_documents=read_documents,
    variables=list(dict.fromkeys(name for names in variables().values() for name in names)),
)
