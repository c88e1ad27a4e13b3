"""A small JSON view of the official client, which does the kubeconfig and its logins."""

import json
import logging
import os
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from gpuyard.site.rke2 import API_PORT, server_url
from gpuyard.waiting import Failure, Unreachable

Object = dict[str, Any]

# Pulumi applies our objects under this name too, so neither has a conflict with the other.
_FIELD_MANAGER = "gpuyard"
_TIMEOUT = (10, 30)


class Api:
    def __init__(
        self,
        *,
        kubeconfig: str | None = None,
        path: str | None = None,
        context: str | None = None,
        servers: Iterable[str] = (),
    ) -> None:
        """While the kubeconfig's own address does not answer, those of the `servers` are tried."""
        # The client takes long to import, and a preview never needs it.
        from kubernetes import client, config

        logging.getLogger("urllib3").setLevel(logging.ERROR)
        settings = client.Configuration()
        try:
            if kubeconfig is not None:
                config.load_kube_config_from_dict(yaml.safe_load(kubeconfig), context, settings, persist_config=False)
            else:
                file = str(Path(path).expanduser()) if path else os.environ.get("KUBECONFIG") or None
                config.load_kube_config(file, context, settings, persist_config=False)
        except (config.ConfigException, OSError) as error:
            source = "the kubeconfig" if kubeconfig is not None else path or "$KUBECONFIG or ~/.kube/config"
            raise Failure(f"cannot use context {context or '(current)'} of {source}: {error}") from None
        except (yaml.YAMLError, AttributeError, TypeError, ValueError):
            raise Failure("the kubeconfig is not valid: check it with `kubectl config view`") from None
        settings.retries = 0
        self.server: str = settings.host
        self._urls = deque(dict.fromkeys([self.server, *(server_url(address, API_PORT) for address in servers)]))
        self._client = client.ApiClient(settings)
        self._warnings = ""

    def get(self, path: str) -> Object | None:
        content = self._request("GET", path, {})
        return None if content is None else dict(json.loads(content))

    def items(self, path: str, **query: str) -> list[Object]:
        """Empty, too, where the cluster does not know the kind."""
        content = self._request("GET", path, query)
        return [] if content is None else list(json.loads(content)["items"])

    def text(self, path: str, **query: str) -> str:
        return (self._request("GET", path, query) or b"").decode(errors="replace")

    def patch(self, path: str, change: Object) -> None:
        if self._request("PATCH", path, {}, change) is None:
            raise Unreachable(f"{path} is gone")

    def rehearse(self, path: str, change: Object) -> str:
        """What the API server would warn of, if it were patched so."""
        self._request("PATCH", path, {"dryRun": "All"}, change)
        return self._warnings

    def apply(self, path: str, manifest: Object, manager: str | None = None) -> None:
        """Does nothing where its namespace is missing. Another `manager` takes its fields by force."""
        query = {"fieldManager": manager, "force": "true"} if manager else {"fieldManager": _FIELD_MANAGER}
        self._request("PATCH", path, query, manifest)

    def post(self, path: str, body: Object) -> None:
        self._request("POST", path, {}, body)

    def delete(self, path: str) -> None:
        self._request("DELETE", path, {})

    def _request(self, method: str, path: str, query: dict[str, str], body: Object | None = None) -> bytes | None:
        status, content = self._send(method, path, query, body)
        if status == 404:
            return None
        if status < 300:
            return content
        kind = Failure if status in (400, 422) else Unreachable
        raise kind(f"the Kubernetes API refused {method} {path}: {_message(content)}")

    def _send(self, method: str, path: str, query: dict[str, str], body: Object | None) -> tuple[int, bytes]:
        from kubernetes.client.exceptions import ApiException
        from urllib3.exceptions import HTTPError

        patch = "apply-patch+yaml" if "fieldManager" in query else "merge-patch+json"
        headers = {"Content-Type": f"application/{patch if method == 'PATCH' else 'json'}"}
        reasons = {}
        for url in list(self._urls):
            self._client.configuration.host = url
            request = self._client.param_serialize(
                method,
                path,
                query_params=list(query.items()),
                header_params=headers,
                body=body,
                auth_settings=["BearerToken"],
            )
            try:
                response = self._client.call_api(*request, _request_timeout=_TIMEOUT)
                self._warnings = response.response.headers.get("Warning", "")
                return response.status, response.read()
            except (HTTPError, ApiException, OSError) as error:
                reasons[url] = getattr(error, "reason", None) or error
                self._urls.rotate(-1)
        raise Unreachable(f"the Kubernetes API at {self.server} does not answer: {reasons[self.server]}")


def _message(content: bytes) -> str:
    try:
        return str(json.loads(content)["message"])
    except (ValueError, KeyError, TypeError):
        return content.decode(errors="replace")[:200]


def label_selector(labels: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted(labels.items()))


def condition(item: Object, kind: str) -> Object:
    return next((found for found in item.get("status", {}).get("conditions") or () if found["type"] == kind), {})


def labels_of(item: Object) -> dict[str, str]:
    return dict(item["metadata"].get("labels") or {})


def qualified_name(item: Object) -> str:
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"
