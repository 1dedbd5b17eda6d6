"""A gRPC client of TorchServe, with the fields of its inference.proto that a prediction uses."""

import json
from contextlib import contextmanager

import grpc
from google.protobuf import descriptor_pb2, message_factory, text_format

_MESSAGES = """
name: "inference.proto" syntax: "proto3"
message_type {
  name: "Request"
  field { name: "model_name" number: 1 type: TYPE_STRING }
  field { name: "model_version" number: 2 type: TYPE_STRING }
  field { name: "input" number: 3 label: LABEL_REPEATED type_name: ".Request.InputEntry" }
  nested_type {
    name: "InputEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type: TYPE_BYTES }
  }
}
message_type { name: "Response" field { name: "prediction" number: 1 type: TYPE_BYTES } }
"""
_CLASSES = message_factory.GetMessages([text_format.Parse(_MESSAGES, descriptor_pb2.FileDescriptorProto())])
_SERVICE = "/org.pytorch.serve.grpc.inference.InferenceAPIsService"


@contextmanager
def calling(server, round, inputs, *, stream=False, token=None):
    """The call, under way. An input that is not bytes is sent as JSON, and a `token` of "" sends none."""
    task, _, version = round.partition("/")
    inputs = {name: each if isinstance(each, bytes) else json.dumps(each).encode() for name, each in inputs.items()}
    request = _CLASSES["Request"](model_name=task, model_version=version, input=inputs)
    coding = type(request).SerializeToString, _CLASSES["Response"].FromString
    token = server.address.token if token is None else token
    options = {"metadata": [("authorization", f"Bearer {token}")] if token else [], "timeout": 120}
    port = int(server.address.url.rpartition(":")[2]) + 3  # the gRPC ports follow the three HTTP ones
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        if stream:
            yield channel.unary_stream(f"{_SERVICE}/StreamPredictions", *coding)(request, **options)
        else:
            yield channel.unary_unary(f"{_SERVICE}/Predictions", *coding).future(request, **options)


def predict(server, round, *, stream=False, token=None, **inputs):
    """The parsed reply, which a stream must give as its one message."""
    with calling(server, round, inputs, stream=stream, token=token) as call:
        (reply,) = call if stream else [call.result()]
    return json.loads(reply.prediction)
