"""A windlass provider that manages the files of one directory."""

import ipaddress
import json
import os
import re
import signal
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path
from typing import Any, NoReturn

import grpc

import discovery

# grpcio-tools compiles the contract now, and looks for it on sys.path.
sys.path.append(str(Path(__file__).resolve().parent / "../../proto"))
pb, services = grpc.protos_and_services("windlass/provider/v1/provider.proto")

NAME = "^[A-Za-z0-9_][A-Za-z0-9_.-]{0,254}$"
MODE = "^0[4-7][0-7]{2}$"
FIELDS = {
    "name": {
        "type": "string",
        "pattern": NAME,
        "description": "The file's name. The default is <namespace>.<name>.",
        "x-windlass-immutable": True,
    },
    "content": {"type": "string", "description": "Its text. It shows in the status."},
    "mode": {"type": "string", "pattern": MODE, "description": "The default is 0644."},
}
SCHEMA = json.dumps({"type": "object", "description": "A file.", "properties": FIELDS})
DIGEST = sha256(SCHEMA.encode()).hexdigest()


def refuse(context: Any, code: str, message: str) -> NoReturn:
    context.abort(grpc.StatusCode[code], message)
    raise AssertionError("abort() raises")


def inputs(resource: Any, context: Any, *, creating: bool) -> dict[str, str]:
    try:
        initial = json.loads(resource.initial_inputs_json or "{}") if creating else {}
        fields: dict[str, str] = initial | json.loads(resource.inputs_json or "{}")
    except (ValueError, TypeError):
        refuse(context, "INVALID_ARGUMENT", "the inputs must be a JSON object")
    if not all(isinstance(value, str) for value in fields.values()):
        refuse(context, "INVALID_ARGUMENT", "name, content and mode must be strings")
    if not re.fullmatch(MODE, fields.get("mode", "0644")):
        refuse(context, "INVALID_ARGUMENT", f"mode must match {MODE}")
    return fields


class Files(services.ProviderServiceServicer):  # type: ignore[misc,name-defined]
    def __init__(self, root: Path) -> None:
        self.root = root
        self.instance_id = str(uuid.uuid4())

    def Describe(self, request: Any, context: Any) -> Any:
        kinds = [{"kind": "File", "plural": "files", "schema_digest": DIGEST}]
        return pb.DescribeResponse(
            group="files.example.com", version="v1", instance_id=self.instance_id, kinds=kinds
        )

    def GetSchema(self, request: Any, context: Any) -> Any:
        if request.kind != "File":
            refuse(context, "NOT_FOUND", "the only kind is File")
        return pb.GetSchemaResponse(input_schema_json=SCHEMA, output_schema_json=SCHEMA)

    def Observe(self, request: Any, context: Any) -> Any:
        name = request.resource.external_name
        if request.deleting:
            exists = bool(re.fullmatch(NAME, name)) and (self.root / name).is_file()
            found = {"external_name": name}
        else:
            path = self.locate(request.resource, context)
            exists = path.exists()
            found = self.snapshot(path) if exists else {"external_name": path.name}
        return pb.ObserveResponse(exists=exists, snapshot=found, scope=str(self.root))

    def Create(self, request: Any, context: Any) -> Any:
        path = self.begin(request, context)
        try:
            self.write(path, inputs(request.resource, context, creating=True), replace=False)
        except FileExistsError:
            refuse(context, "ALREADY_EXISTS", f"{path.name} already exists")
        return pb.CreateResponse(outcome={"done": {"snapshot": self.snapshot(path)}})

    def Update(self, request: Any, context: Any) -> Any:
        path = self.begin(request, context)
        wanted = inputs(request.resource, context, creating=False)
        self.write(path, self.read(path) | wanted, replace=True)
        return pb.UpdateResponse(outcome={"done": {"snapshot": self.snapshot(path)}})

    def Delete(self, request: Any, context: Any) -> Any:
        if request.resource.external_name:
            self.begin(request, context).unlink(missing_ok=True)
        return pb.DeleteResponse(outcome={"done": {}})

    def begin(self, request: Any, context: Any) -> Path:
        operation = request.operation
        if operation.HasField("not_after") and operation.not_after.ToNanoseconds() < time.time_ns():
            refuse(context, "ABORTED", "the operation is past its not_after")
        if operation.instance_id not in ("", self.instance_id):
            refuse(context, "ABORTED", "the operation is meant for another instance")
        return self.locate(request.resource, context)

    def locate(self, resource: Any, context: Any) -> Path:
        if resource.kind != "File":
            refuse(context, "UNIMPLEMENTED", "the only kind is File")
        if resource.schema_digest not in ("", DIGEST):
            refuse(context, "ABORTED", "the schema has changed")
        default = f"{resource.owner.namespace}.{resource.owner.name}"
        name: str = resource.external_name
        name = name or inputs(resource, context, creating=True).get("name", default)
        if not re.fullmatch(NAME, name):
            refuse(context, "INVALID_ARGUMENT", f"name must match {NAME}")
        if (self.root / name).is_symlink():
            refuse(context, "FAILED_PRECONDITION", f"{name} is a symbolic link; remove it")
        return self.root / name

    def read(self, path: Path) -> dict[str, str]:
        content = path.read_bytes().decode(errors="replace")
        return {"name": path.name, "content": content, "mode": f"{path.stat().st_mode & 0o777:04o}"}

    def snapshot(self, path: Path) -> dict[str, str]:
        return {"external_name": path.name, "outputs_json": json.dumps(self.read(path))}

    def write(self, path: Path, fields: dict[str, str], *, replace: bool) -> None:
        with tempfile.TemporaryDirectory(prefix=".", dir=self.root) as staging:
            staged = Path(staging, "file")
            staged.write_bytes(fields.get("content", "").encode())
            staged.chmod(int(fields.get("mode", "0644"), 8))
            # Unlike a rename, a link fails if the name is taken.
            (os.replace if replace else os.link)(staged, path)


def is_private(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    if address.startswith("unix:///") or host == "localhost":
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def main() -> None:
    address = os.environ.get("WINDLASS_LISTEN", "")
    if len(sys.argv) != 2 or not address:
        sys.exit("usage: WINDLASS_LISTEN=unix:///path python provider.py DIR")
    if not is_private(address):
        sys.exit("WINDLASS_LISTEN must be unix:///path or loopback: this provider has no TLS")
    root = Path(sys.argv[1]).resolve()
    root.mkdir(parents=True, exist_ok=True)
    server = grpc.server(ThreadPoolExecutor(8), options=[("grpc.so_reuseport", 0)])
    services.add_ProviderServiceServicer_to_server(Files(root), server)
    discovery.add_to(server, pb.DESCRIPTOR)
    server.add_insecure_port(address)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: server.stop(grace=5))
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main()
