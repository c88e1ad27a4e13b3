"""The whole program under Pulumi's mocks, with a state that lasts from run to run. No Command is run."""

import asyncio
import contextvars
import functools
import json
import threading
from base64 import b64encode
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import grpc
import pulumi
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding
from google.protobuf.json_format import MessageToDict, ParseDict
from pulumi.runtime import mocks, rpc, settings
from pulumi.runtime.proto import resource_pb2
from pulumi.runtime.stack import run_in_stack

from gpuyard import build_site
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN
from gpuyard.site.parse import parse_site
from gpuyard.tasks.cluster import FetchKubeconfig
from gpuyard.tasks.machines import IDENTITY, MakeIdentity, new_identity
from gpuyard.tasks.protocol import TASK, Outcome
from gpuyard.tasks.tokens import MakeTokens


class Refusal(grpc.RpcError):
    """Of a platform's mock, as the engine passes a plugin's on."""

    def code(self):
        return grpc.StatusCode.UNKNOWN

    def details(self):
        return str(self)


@dataclass
class Resource:
    type: str
    name: str
    id: str
    # Secrets are as the engine gets them.
    raw: dict
    # The whole of its registration, with the options.
    request: resource_pb2.RegisterResourceRequest
    computed: dict

    @property
    def inputs(self):
        return revealed(self.raw)


class MockedStack:
    """`platform` answers look-ups with `call(token, arguments)`, and judges with `admit(resource, is_new)`."""

    def __init__(self, platform, secrets):
        self.platform, self.secrets, self.state, self.runs = platform, secrets, {}, 0

    def up(self, document):
        """Afterwards `made`, `changed` and `deleted` name what it did to the platform's resources."""
        parsed = parse_site(document)
        assert parsed.findings == []

        def program():
            secrets = {name: pulumi.Output.secret(value) for name, value in self.secrets.items()}
            self.outputs = list(build_site(parsed.site, secrets))

        return self.run(program)

    def run(self, program):
        before, monitor = dict(self.state), _Monitor(self)
        self.warnings, self.outputs, self.runs = [], [], self.runs + 1

        async def run():
            log = SimpleNamespace(debug=str, info=str, warning=self.warnings.append, error=self.warnings.append)
            given = {"monitor": monitor, "engine": mocks.MockEngine(log), "organization": "organization"}
            settings.configure(settings.Settings("gpuyard", "mocked", dry_run=False, **given))
            await run_in_stack(program)

        contextvars.Context().run(asyncio.run, run())
        self.state = monitor.registered
        old, new = (
            {urn: each for urn, each in s.items() if self.platform.owns(each.type)} for s in (before, self.state)
        )
        self.made = {new[urn].name for urn in new.keys() - old.keys()}
        self.deleted = {old[urn].name for urn in old.keys() - new.keys()}
        self.changed = {new[urn].name for urn in new.keys() & old.keys() if new[urn].raw != old[urn].raw}
        return self

    def all(self, kind):
        return {each.name: each for each in self.state.values() if each.type.endswith(f":{kind}")}


class _Monitor(mocks.MockMonitor):
    def __init__(self, stack):
        super().__init__(None)
        self._stack, self.registered, self._lock = stack, {}, threading.Lock()

    def RegisterResource(self, request):
        parents = request.parent.split("::")[2].removeprefix("pulumi:pulumi:Stack") if request.parent else ""
        urn = f"urn:pulumi:mocked::gpuyard::{'$'.join(filter(None, [parents, request.type]))}::{request.name}"
        with self._lock:
            assert urn not in self.registered, urn
            stack, raw, old = self._stack, MessageToDict(request.object), self._stack.state.get(urn)
            for key in request.ignoreChanges if old else ():
                kept = {*raw, *old.raw} if key == "*" else {key}
                raw = {k: v for k, v in raw.items() if k not in kept} | {k: v for k, v in old.raw.items() if k in kept}
            identifier = old.id if old else f"{request.type}/{request.name}#{stack.runs}"
            resource = Resource(request.type, request.name, identifier, raw, request, {})
            if request.type == "command:local:Command":
                resource.computed = old.computed if old and old.raw == raw else {"stdout": _printed(resource.inputs)}
            elif request.type.endswith(":Release"):
                resource.computed = {"status": {"revision": 1, "status": "deployed"}}
            elif stack.platform.owns(request.type):
                stack.platform.admit(resource, is_new=old is None)
            self.registered[urn] = resource
        response = resource_pb2.RegisterResourceResponse(urn=urn, id=identifier if request.custom else "")
        ParseDict(raw | resource.computed, response.object)
        return response

    def Invoke(self, request):
        response = resource_pb2.ResourceInvokeResponse()
        if request.tok == "pulumi:pulumi:readStackResourceOutputs":
            state = self._stack.state.items()
            result = {"outputs": {urn: {"type": r.type, "outputs": r.inputs | r.computed} for urn, r in state}}
        else:
            assert request.provider, "a look-up went to the default provider"
            result = self._stack.platform.call(request.tok, MessageToDict(request.args))
        ParseDict(result, getattr(response, "return"))
        return response


def is_secret(value):
    return isinstance(value, dict) and rpc.is_rpc_secret(value)


def revealed(value):
    if is_secret(value):
        return revealed(value["value"])
    if isinstance(value, dict):
        return {key: revealed(item) for key, item in value.items()}
    return list(map(revealed, value)) if isinstance(value, list) else value


def _printed(inputs):
    kind = inputs.get("environment", {}).get(TASK)
    if kind == MakeIdentity.kind:
        return json.loads(inputs.get("stdin", "{}")).get(IDENTITY) or new_identity()
    if kind == MakeTokens.kind:
        return json.dumps({SERVER_TOKEN: "servers-token", AGENT_TOKEN: "agents-token"})
    return _kubeconfig() if kind == FetchKubeconfig.kind else Outcome(ok=True).encode()


@functools.cache
def _kubeconfig():
    key, nobody, now = Ed25519PrivateKey.generate(), x509.Name([]), datetime.now(UTC)
    certificate = x509.CertificateBuilder(nobody, nobody, key.public_key(), 1, now, now + timedelta(days=365))
    user = {"client-certificate-data": b64encode(certificate.sign(key, None).public_bytes(Encoding.PEM)).decode()}
    return json.dumps({"clusters": [{"cluster": {}}], "users": [{"user": user}]})
