"""Tiny stacks, saved by sentence-transformers itself."""

import json

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from tests.support.checkpoints import SENTENCES
from tests.support.projects import add_round

WIDTH = 32
TEXTS = [*SENTENCES, "", "   ", "the pebble is blue " * 75]
PROMPTS = {"query": "where is the key: ", "document": "the shed: "}


def save_stack(directory, encoder, pooling="mean", after=(), include_prompt=True, max_length=256, **options):
    transformer = modules.Transformer(str(encoder), max_seq_length=max_length)
    stack = [transformer, modules.Pooling(WIDTH, pooling, include_prompt), *after]
    SentenceTransformer(modules=stack, device="cpu", **options).save(str(directory), create_model_card=False)
    return directory


def labse_layers(width=WIDTH):
    torch.manual_seed(0)
    return [modules.Dense(WIDTH, width, activation_function=torch.nn.Tanh()), modules.Normalize()]


def edit_json(path, change):
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


def reference(source):
    return SentenceTransformer(str(source), device="cpu")


def embedding_round(project, source, name="embed/r1", **keys):
    return add_round(project, name, source, mode="embedding", **keys)
