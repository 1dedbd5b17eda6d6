"""Run by `trial`, in a folder that has a handler and its own ``shared``. It imports nothing of this package."""

import gc
import json
import os
import pkgutil
import sys
from importlib import import_module
from inspect import ismodule
from pathlib import Path
from typing import Any

import ts
from ts.context import RequestProcessor
from ts.metrics.metric_cache_yaml_impl import MetricsCacheYamlImpl
from ts.model_loader import TsModelLoader
from ts.utils.util import list_classes_from_module

_ON_THE_REQUESTS_PATH = ("shared", "ts")
_OF_ANY_CLASS = {"__firstlineno__", "__static_attributes__"}


def kind(_: None) -> tuple[str, int]:
    """What importing ``handler.py`` does, and how many classes it defines."""
    package = import_module("shared")
    for each in pkgutil.walk_packages(package.__path__, "shared."):
        import_module(each.name)
    import_module("settings").my_secret = "a stand-in"  # type: ignore[attr-defined]
    before, variables = _attributes(), dict(os.environ)
    handler = import_module("handler")
    classes = list_classes_from_module(handler)
    if not any(issubclass(each, package.RoundHandler) for each in classes):
        return "hand-written", len(classes)
    own_modules, after = {path.stem for path in Path().glob("*.py")}, _attributes()
    owners = {key[:2] for key in before}
    # Other libraries change themselves as they load, so there only what the round's files put counts.
    patched = any(
        key[0].partition(".")[0] in _ON_THE_REQUESTS_PATH or getattr(after.get(key), "__module__", "") in own_modules
        for key in before.keys() | after.keys()
        if key[:2] in owners and before.get(key) is not after.get(key) and not ismodule(after.get(key))
    )
    is_empty = (
        classes[0].__mro__[1:] == package.RoundHandler.__mro__
        and type(classes[0]) is type(package.RoundHandler)
        and vars(classes[0]).keys() <= vars(type("Empty", (package.RoundHandler,), {})).keys() | _OF_ANY_CLASS
    )
    acts = patched or hasattr(handler, "handle") or variables != dict(os.environ)
    return "standard" if is_empty and not acts else "overriding", len(classes)


def _attributes() -> dict[tuple[str, str, str], Any]:
    """What every loaded module holds, and the classes and tables in it."""
    found = {}
    for name, module in list(sys.modules.items()):
        for key, value in list(getattr(module, "__dict__", {}).items()):
            found[name, "", key] = value
            if issubclass(type(value), type):
                found |= {(name, key, inner): item for inner, item in vars(value).items()}
            elif type(value) is dict and name.startswith("shared.") and not key.startswith("__"):
                found |= {(name, key, repr(inner)): item for inner, item in value.items()}
    return found


def ask(bodies: list[Any]) -> list[tuple[int, str]]:
    """Each body is a request of its own. A slow one is stepped until it is answered, as TorchServe does."""
    model = json.loads(Path("MAR-INF/MANIFEST.json").read_bytes())["model"]
    metrics = MetricsCacheYamlImpl(Path(ts.__file__).with_name("configs") / "metrics.yaml")
    service = TsModelLoader().load(model["modelName"], str(Path.cwd()), model["handler"], metrics_cache=metrics)
    context, answers = service.context, []
    for number, body in enumerate(bodies):
        context.request_processor = [RequestProcessor({"content-type": "application/json"})]
        while True:
            context.request_ids = metrics.request_ids = {0: str(number)}
            (reply,) = service._entry_point([{"body": json.dumps(body).encode()}], context)
            if not context.stopping_criteria or context.stopping_criteria[0](reply) is not False:
                break
        text = reply.decode() if isinstance(reply, bytes) else reply if isinstance(reply, str) else json.dumps(reply)
        answers.append((context.get_response_status(0)[0] or 200, text))
    return answers


if __name__ == "__main__":
    gc.set_threshold(100_000)  # most of this short life is imports, which leave little garbage
    action, result = sys.argv[1:]
    sys.path.insert(0, str(Path.cwd()))
    Path(result).write_text(json.dumps({"kind": kind, "ask": ask}[action](json.load(sys.stdin))))  # type: ignore[operator]
    os._exit(0)  # whatever threads the handler started
