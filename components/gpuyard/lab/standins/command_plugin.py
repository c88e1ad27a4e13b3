"""Stands in for pulumi-command's plugin: `local.Command` alone, as v1.2.1 behaves. It refuses any other input."""

import os
import secrets
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.struct_pb2 import Struct
from pulumi.runtime.proto import engine_pb2, engine_pb2_grpc, plugin_pb2, provider_pb2, provider_pb2_grpc
from pulumi.runtime.rpc import UNKNOWN

_INPUTS = ("addPreviousOutputInEnv", "create", "environment", "logging", "stdin")


class CommandProvider(provider_pb2_grpc.ResourceProviderServicer):
    def __init__(self, engine: str) -> None:
        self._engine = engine_pb2_grpc.EngineStub(grpc.insecure_channel(engine))

    def GetPluginInfo(self, request: Any, context: Any) -> Any:
        return plugin_pb2.PluginInfo(version="1.2.1")

    def Configure(self, request: Any, context: Any) -> Any:
        # Without acceptSecrets the engine unwraps secrets, and wraps the outputs of the same name again.
        return provider_pb2.ConfigureResponse(supportsPreview=True)

    def Check(self, request: Any, context: Any) -> Any:
        unknown = set(request.news) - set(_INPUTS) if "command:local:Command::" in request.urn else {"type"}
        failures = [
            provider_pb2.CheckFailure(property=key, reason="the stand-in does not implement it") for key in unknown
        ]
        return provider_pb2.CheckResponse(inputs=request.news, failures=failures)

    def Diff(self, request: Any, context: Any) -> Any:
        old, new = MessageToDict(request.olds), MessageToDict(request.news)
        changed = [key for key in _INPUTS if old.get(key) != new.get(key)]
        answer = provider_pb2.DiffResponse
        return answer(changes=answer.DIFF_SOME if changed else answer.DIFF_NONE, diffs=changed)

    def Create(self, request: Any, context: Any) -> Any:
        state = self._run(request, MessageToDict(request.properties), {}, context)
        return provider_pb2.CreateResponse(id=secrets.token_hex(8), properties=state)

    def Update(self, request: Any, context: Any) -> Any:
        state = self._run(request, MessageToDict(request.news), MessageToDict(request.olds), context)
        return provider_pb2.UpdateResponse(properties=state)

    def Read(self, request: Any, context: Any) -> Any:
        return provider_pb2.ReadResponse(id=request.id, properties=request.properties, inputs=request.inputs)

    def Delete(self, request: Any, context: Any) -> Any:
        return Empty()

    def Cancel(self, request: Any, context: Any) -> Any:
        return Empty()

    def _run(self, request: Any, inputs: dict[str, Any], old: dict[str, Any], context: Any) -> Struct:
        if request.preview:
            return ParseDict(inputs | {"stdout": UNKNOWN, "stderr": UNKNOWN}, Struct())
        printed: dict[str, list[str]] = {"stdout": [], "stderr": [], "both": []}
        environment = os.environ | inputs.get("environment", {})
        if inputs.get("addPreviousOutputInEnv", True):
            environment |= {
                f"PULUMI_COMMAND_{name.upper()}": old[name] for name in ("stdout", "stderr") if old.get(name)
            }

        def collect(name: str, stream: IO[str]) -> None:
            for line in stream:
                printed[name].append(line)
                printed["both"].append(line)
                if name in inputs.get("logging", "stdoutAndStderr").lower():
                    self._engine.Log(
                        engine_pb2.LogRequest(
                            severity=engine_pb2.INFO, message=line.rstrip(), urn=request.urn, ephemeral=True
                        )
                    )

        if "create" in inputs:
            pipe = subprocess.PIPE
            with subprocess.Popen(
                ["/bin/sh", "-c", inputs["create"]], env=environment, stdin=pipe, stdout=pipe, stderr=pipe, text=True
            ) as process:
                assert process.stdin and process.stdout and process.stderr
                errors = threading.Thread(target=collect, args=("stderr", process.stderr))
                errors.start()
                with process.stdin:
                    process.stdin.write(inputs.get("stdin", ""))
                collect("stdout", process.stdout)
                errors.join()
            if process.returncode:
                # All output, whatever `logging` says.
                message = f'exit status {process.returncode}: running "{inputs["create"]}":\n{"".join(printed["both"])}'
                context.abort(grpc.StatusCode.UNKNOWN, message)
        outputs = {name: "".join(printed[name]).removesuffix("\n") for name in ("stdout", "stderr")}
        return ParseDict(inputs | outputs, Struct())


def main() -> None:
    server = grpc.server(ThreadPoolExecutor(64))
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(CommandProvider(sys.argv[-1]), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
