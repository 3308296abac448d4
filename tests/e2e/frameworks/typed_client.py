"""What docs/clients.md says beyond its example. test_typed_client.py checks and runs this beside the client."""

import asyncio
import os

import httpx
import sandfleet

url, key = os.environ["SANDFLEET_URL"], os.environ["SANDFLEET_API_KEY"]
api = sandfleet.Client(url, auth={"bearer": key}, timeout=60)

sandbox = api.create_sandbox(sandfleet.SandboxRequest(labels={"made": "here"}))
assert [each.id for each in api.list_sandboxes(label=["made=here"]).sandboxes] == [sandbox.id]
assert api.change_sandbox(sandbox.id, sandfleet.ChangeSandboxRequest(public_ports=True)).public_ports

assert api.write_file(sandbox.id, b"\0\xff\n", path="bytes").name == "bytes"
assert api.start_command(sandbox.id, sandfleet.CommandRequest(command="wc -c < bytes")).stdout == "3\n"
read = httpx.get(f"{url}/v1/sandboxes/{sandbox.id}/files", params={"path": "bytes"},
                 headers={"Authorization": f"Bearer {key}"})
assert read.content == b"\0\xff\n"

error = api.execute_cell(sandbox.id, "python", sandfleet.ExecuteCellRequest(code="1 / 0")).error
assert error and error.name == "ZeroDivisionError"
assert asyncio.run(sandfleet.AsyncClient(url, auth={"bearer": key}).get_sandbox(sandbox.id)).id == sandbox.id

api.delete_sandbox(sandbox.id)
try:
    api.get_sandbox(sandbox.id)
    raise AssertionError("a deleted sandbox was found")
except sandfleet.ApiError as refusal:
    assert refusal.body["code"] == "sandbox_not_found"


def mistakes() -> None:
    """Never called. mypy fails if it finds no fault in one of these."""
    api.get_sandboxes()  # type: ignore[attr-defined]
    sandfleet.SandboxRequest(ttl_s="60")  # type: ignore[arg-type]
    sandfleet.ExecuteCellRequest()  # type: ignore[call-arg]
    api.list_sandboxes().sandboxes[0].absent  # type: ignore[attr-defined]
