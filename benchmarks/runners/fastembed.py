"""fastembed, on a local copy of the model."""

import sys

from fastembed import TextEmbedding

from . import THREADS, answer_calls

# It pads each batch to its longest text and does not sort, so its default of 256 would mostly compute padding.
_BATCH_SIZE = 16


def main(name: str, folder: str) -> None:
    model = TextEmbedding(name, cache_dir=folder, specific_model_path=folder, threads=THREADS, local_files_only=True)

    def answer(texts: list[str]) -> object:
        ordered = sorted(texts, key=len)
        vectors = dict(zip(ordered, model.embed(ordered, batch_size=_BATCH_SIZE), strict=True))
        return [vectors[text] for text in texts]

    answer_calls(answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
