"""Deployment settings. This file is copied into every archive, so it must never hold a secret.

A round's secret is the first of these that exists:

1. the variable ROUNDSERVE_SECRET_<TASK>_R<N>
2. the variable ROUNDSERVE_SECRET
3. the newest key of the secrets file: ROUNDSERVE_SECRETS_FILE, or ~/.config/roundserve/secrets.json
"""

from pathlib import Path

# What `roundserve build` and `roundserve serve` take when no round is named.
DEFAULT_TASKS = ["sentiment", "nli", "hs", "embed"]


def __getattr__(name: str) -> str:
    """Inside an archive, ``from settings import my_secret`` gives the running round's secret."""
    if name != "my_secret":
        raise AttributeError(name)
    from shared.archive import Record
    from shared.keys import Keyring

    record = Record.load(Path(__file__).parent)
    return Keyring(record.task, record.round_id).signing_key().secret
