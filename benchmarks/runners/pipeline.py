"""One of transformers' pipelines. The arguments are its task, the checkpoint's folder and the batch size."""

import sys

from ..pipelines import open_pipeline
from . import answer_calls

if __name__ == "__main__":
    answer_calls(open_pipeline(sys.argv[1], sys.argv[2], int(sys.argv[3])))
