"""The names of contenders and suites, as `--only` takes them and the report prints them."""

FP32 = "roundserve-fp32"
INT8 = "roundserve-int8"
CT2_FP32 = "roundserve-ct2-fp32"
CT2_INT8 = "roundserve-ct2-int8"
FASTAPI = "roundserve-fastapi"
PADDED = "padded-handler"
UNPADDED = "unpadded-handler"
# In results the engine follows, as in "infinity-torch".
INFINITY = "infinity"
SENTENCE_TRANSFORMERS = "sentence-transformers"
PLAIN_CT2_FP32 = "plain-ct2-fp32"
PLAIN_CT2_INT8 = "plain-ct2-int8"
CAPTUM = "plain-captum"

OUR_ENGINES = (FP32, INT8, CT2_FP32, CT2_INT8)
OURS = (*OUR_ENGINES, FASTAPI)
IN_PROCESS = (SENTENCE_TRANSFORMERS, PLAIN_CT2_FP32, PLAIN_CT2_INT8, CAPTUM)
ALL = (*OURS, PADDED, UNPADDED, INFINITY, *IN_PROCESS)
DEFAULT = tuple(name for name in ALL if name != FASTAPI)

SUITES = (
    "classification",
    "agreement",
    "batch-effect",
    "scaling",
    "memory",
    "insights",
    "mixed",
    "embeddings",
    "cosine",
)
