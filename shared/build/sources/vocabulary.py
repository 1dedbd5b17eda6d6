"""A checkpoint's tokenizer: loading it, telling its control tokens from its markers, and proving our use of it."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import transformers

from ...errors import BuildError
from ...files import write_atomically
from ...models.spec import TOKENIZER_FILE
from ...models.tokenizer import Tokenizer
from .fetch import VOCABULARY_FILES, Source

_ROLES = ("bos", "cls", "eos", "mask", "pad", "sep", "unk")
_USUAL_CONTROL = re.compile(rf"[\[<]/?({'|'.join(_ROLES)}|s)[\]>]", re.IGNORECASE)


def load_tokenizer(source: Source, do_lower_case: bool | None) -> Any:
    missing = BuildError(
        f"{source.name} has no tokenizer files for its model ({', '.join(VOCABULARY_FILES)}); "
        "add them with tokenizer.save_pretrained"
    )
    if not source.has(*VOCABULARY_FILES):
        raise missing
    transformers.logging.set_verbosity_error()  # what matters in its reports is checked here
    # With no configuration to name a class, a tokenizer.json still says all that is needed.
    named = source.has("config.json", "tokenizer_config.json")
    kind: Any = transformers.AutoTokenizer if named else transformers.PreTrainedTokenizerFast
    casing = {} if do_lower_case is None else {"do_lower_case": do_lower_case}
    try:
        tokenizer = kind.from_pretrained(source.directory, local_files_only=True, trust_remote_code=False, **casing)
    except Exception as error:
        raise source.unloadable(error) from None
    if not tokenizer.is_fast:
        raise BuildError(f"the tokenizer of {source.name} has no {TOKENIZER_FILE} form, which offsets need")
    # Given files of the wrong kind, transformers makes a tokenizer that knows no word.
    if len(tokenizer) <= len(tokenizer.get_added_vocab()) + 1:
        raise missing
    return tokenizer


def markers(tokenizer: Any) -> list[str]:
    """Tokens added for training, such as ``[URL]`` or ``<user>``. Unlike ``[SEP]``, a text may hold them."""
    controls = {getattr(tokenizer, f"{role}_token") for role in _ROLES}
    controls.update(tokenizer.convert_ids_to_tokens(tokenizer("")["input_ids"]))
    return [name for name in tokenizer.get_added_vocab() if name not in controls and not _USUAL_CONTROL.fullmatch(name)]


def adapt_saved(tokenizer: Any, directory: Path) -> None:
    """Put into the saved tokenizer what `Tokenizer` must know, and transformers keeps elsewhere."""
    saved, names = json.loads((directory / TOKENIZER_FILE).read_bytes()), set(markers(tokenizer))
    if tokenizer.truncation_side == "left":  # only the direction is read
        saved["truncation"] = {"direction": "Left", "max_length": 2**31, "strategy": "LongestFirst", "stride": 0}
    elif saved.get("truncation"):
        saved["truncation"]["direction"] = "Right"
    for token in saved["added_tokens"]:  # markers stay whole, and whatever is special is spelled out
        token["special"] = token["content"] not in names
    write_atomically(directory / TOKENIZER_FILE, json.dumps(saved, ensure_ascii=False))


def check_tokens(ours: Tokenizer, theirs: Any, texts: Sequence[str], name: str) -> None:
    """The engines are compared on our tokens, so those need a proof of their own."""
    for text in [*texts, *(f"a {marker} b" for marker in markers(theirs)[:100])]:
        if ours.encode(text).ids != theirs(text, truncation=True, max_length=ours.max_length)["input_ids"]:
            raise BuildError(f"the saved tokenizer of {name} splits {text!r} otherwise than transformers does")
