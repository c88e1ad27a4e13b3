"""A platform's mock as a plugin of the real engine. It can answer a preview, and no more."""

import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import grpc
from google.protobuf.json_format import MessageToDict, ParseDict
from pulumi.runtime.proto import plugin_pb2, provider_pb2, provider_pb2_grpc

from support.mocked_stack import Refusal
from support.platforms import stack_on


class Plugin(provider_pb2_grpc.ResourceProviderServicer):
    def __init__(self, name):
        self._name, self._platform = name, stack_on(name).platform

    def GetPluginInfo(self, request, context):
        return plugin_pb2.PluginInfo(version=version(f"pulumi-{self._name}"))

    def Configure(self, request, context):
        return provider_pb2.ConfigureResponse()

    def Check(self, request, context):
        return provider_pb2.CheckResponse(inputs=request.news)

    def Invoke(self, request, context):
        response = provider_pb2.InvokeResponse()
        try:
            ParseDict(self._platform.call(request.tok, MessageToDict(request.args)), getattr(response, "return"))
        except Refusal as refusal:
            context.abort(grpc.StatusCode.UNKNOWN, f"invoking {request.tok}: 1 error occurred:\n\t* {refusal}\n\n")
        return response


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(8))
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(Plugin(sys.argv[1]), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    server.wait_for_termination()
