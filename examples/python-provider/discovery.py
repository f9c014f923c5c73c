"""Just enough gRPC health and reflection for grpcurl and for probes.

The packages grpcio-health-checking and grpcio-reflection do this in full.
"""

from collections.abc import Iterator
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

POOL = descriptor_pool.Default()


def field(name: str, number: int, kind: str, *, repeated: bool = False) -> dict[str, Any]:
    scalar = kind.islower()
    return {
        "name": name,
        "number": number,
        "label": "LABEL_REPEATED" if repeated else "LABEL_OPTIONAL",
        **({"type": f"TYPE_{kind.upper()}"} if scalar else {"type_name": kind}),
    }


def declare(package: str, messages: dict[str, list[dict[str, Any]]], **rest: Any) -> None:
    types: list[Any] = [{"name": name, "field": fields} for name, fields in messages.items()]
    file = descriptor_pb2.FileDescriptorProto(
        name=f"{package}.proto", package=package, message_type=types, **rest
    )
    POOL.AddSerializedFile(file.SerializeToString())


STATUSES = [{"name": "UNKNOWN", "number": 0}, {"name": "SERVING", "number": 1}]
CHECK = {"name": "Check", "input_type": "HealthCheckRequest", "output_type": "HealthCheckResponse"}
declare(
    "grpc.health.v1",
    {
        "HealthCheckRequest": [field("service", 1, "string")],
        "HealthCheckResponse": [field("status", 1, "ServingStatus")],
    },
    enum_type=[{"name": "ServingStatus", "value": STATUSES}],
    service=[{"name": "Health", "method": [CHECK]}],
)
# Only the field numbers reach the wire, and both versions of reflection share them.
declare(
    "reflection",
    {
        "Request": [
            field("file", 3, "string"),
            field("symbol", 4, "string"),
            field("list", 7, "string"),
        ],
        "Response": [
            field("files", 4, "Files"),
            field("services", 6, "Services"),
            field("error", 7, "Error"),
        ],
        "Files": [field("file", 1, "bytes", repeated=True)],
        "Services": [field("service", 1, "Service", repeated=True)],
        "Service": [field("name", 1, "string")],
        "Error": [field("code", 1, "int32"), field("message", 2, "string")],
    },
)


def message(name: str) -> Any:
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(name))


def with_json_names(file: Any) -> Any:
    """Python's compiler leaves these out, and grpcurl would then spell fields in another way."""
    described = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
    for declared in described.message_type:
        known = file.message_types_by_name[declared.name].fields_by_name
        for member in declared.field:
            member.json_name = known[member.name].json_name
    return described.SerializeToString()


def add_to(server: Any, contract: Any) -> None:
    """Makes the services of the file descriptor `contract` discoverable."""
    names = ["grpc.health.v1.Health", *(s.full_name for s in contract.services_by_name.values())]

    def check(request: bytes, context: Any) -> Any:
        service = message("grpc.health.v1.HealthCheckRequest").FromString(request).service
        if service not in ("", *names):
            context.abort(grpc.StatusCode.NOT_FOUND, "no such service")
        return message("grpc.health.v1.HealthCheckResponse")(status="SERVING").SerializeToString()

    def answer(request: Any) -> dict[str, Any]:
        if request.HasField("list"):
            return {"services": {"service": [{"name": name} for name in names]}}
        # The pool cannot look up a method, so its service stands in for it.
        symbol = next((n for n in names if request.symbol.startswith(f"{n}.")), request.symbol)
        try:
            file = (
                POOL.FindFileContainingSymbol(symbol)
                if symbol
                else POOL.FindFileByName(request.file)
            )
        except KeyError:
            return {"error": {"code": grpc.StatusCode.NOT_FOUND.value[0], "message": "not found"}}
        return {"files": {"file": [with_json_names(file)]}}

    def reflect(requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
        for request in map(message("reflection.Request").FromString, requests):
            yield message("reflection.Response")(**answer(request)).SerializeToString()

    reflection = {"ServerReflectionInfo": grpc.stream_stream_rpc_method_handler(reflect)}
    handlers = {
        "grpc.health.v1.Health": {"Check": grpc.unary_unary_rpc_method_handler(check)},
        "grpc.reflection.v1.ServerReflection": reflection,
        "grpc.reflection.v1alpha.ServerReflection": reflection,
    }
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(*h) for h in handlers.items()]
    )
