"""Which running pods the restricted Pod Security level would not admit again."""

from collections.abc import Iterator

from gpuyard.kube.api import Api, labels_of

ENFORCE_LABEL = "pod-security.kubernetes.io/enforce"
# As RKE2's CIS profile has them.
_EXEMPT = ("kube-system", "compliance-operator-system", "tigera-operator")


def unrestricted_namespaces(api: Api) -> Iterator[str]:
    """Those that follow the cluster's default, and run such a pod. The API server itself is the judge."""
    for namespace in api.items("/api/v1/namespaces"):
        name = namespace["metadata"]["name"]
        if name not in _EXEMPT and ENFORCE_LABEL not in labels_of(namespace):
            said = api.rehearse(f"/api/v1/namespaces/{name}", {"metadata": {"labels": {ENFORCE_LABEL: "restricted"}}})
            if "violate" in said:
                yield name
