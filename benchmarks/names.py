"""The names of contenders and suites, as `--only` takes them and the report prints them."""

from collections.abc import Sequence

# Each variant of roundserve, with the keys of setup_config.json that make it.
VARIANTS: dict[str, dict[str, str]] = {
    "fp32": {},
    "bf16": {"precision": "bf16"},
    "int8-checked": {"precision": "int8-checked"},
    "int8": {"precision": "int8"},
    "ct2-fp32": {"save_mode": "ctranslate2"},
    "ct2-int8": {"save_mode": "ctranslate2", "precision": "int8"},
}
PRECISIONS = ("fp32", "bf16", "int8-checked", "int8")
CT2_VARIANTS = ("ct2-fp32", "ct2-int8")
TORCHSERVE, FASTAPI, IN_PROCESS = HOSTS = ("torchserve", "fastapi", "in-process")


def ours(variant: str, host: str = TORCHSERVE) -> str:
    return f"roundserve-{variant}" if host == TORCHSERVE else f"roundserve-{variant}-{host}"


def each_of_ours(variants: Sequence[str], hosts: Sequence[str] = HOSTS) -> list[str]:
    return [ours(variant, host) for variant in variants for host in hosts]


OURS = {ours(variant, host): (variant, host) for variant in VARIANTS for host in HOSTS}

# In results the engine follows, as in "infinity-torch".
INFINITY = "infinity"
PADDED, UNPADDED = HANDLERS = ("padded-handler", "unpadded-handler")
FASTEMBED = "fastembed"
SENTENCE_TRANSFORMERS = "sentence-transformers"
ENCODERS = ("openvino-fp32", "openvino-bf16", "plain-ct2-fp32", "plain-ct2-int8")
LIBRARIES = (*ENCODERS, FASTEMBED, SENTENCE_TRANSFORMERS)
PIPELINES = {"pipeline": 1, "pipeline-batched": 16}
"""Each with its batch size."""
CAPTUM = "plain-captum"
ALL = (*OURS, INFINITY, *HANDLERS, *LIBRARIES, *PIPELINES, CAPTUM)

# In the order of a run, in which a suite keeps the servers that it shares with the one before.
SUITES = (
    "classification",
    "long-texts",
    "memory",
    "insights",
    "mixed",
    "scaling",
    "baselines",
    "agreement",
    "nli-agreement",
    "embeddings",
    "cosine",
    "rerank",
    "zero-shot",
    "tagging",
    "qa",
    "entities",
    "relations",
    "lambda",
)
TARGET_SUITES: tuple[str, ...] = (
    "classification",
    "memory",
    "insights",
    "mixed",
    "agreement",
    "nli-agreement",
    "embeddings",
    "cosine",
)
TARGET_SUITES += ("rerank", "zero-shot", "tagging")
TARGET_CONTENDERS = tuple(name for name in ALL if name not in each_of_ours(CT2_VARIANTS))


def arithmetic(name: str) -> str:
    """The type in which a contender multiplies its matrices, for the most part."""
    return next((precision for precision in ("int8", "bf16") if precision in name), "fp32")


def has_http(name: str) -> bool:
    return name not in (*LIBRARIES, *PIPELINES) and not name.endswith(IN_PROCESS)
