"""What is installed on the cluster with Helm, and where downloads come from."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, model_validator

from gpuyard.site.fields import DNS_NAME, Duration, FilePath, Model, Name, ObjectName, Passthrough, Text, matching, url
from gpuyard.site.findings import Invalid
from gpuyard.site.karpenter import Kind, NodeClassRef

Mode = Literal["install", "existing", "none"]
Url = Annotated[Text, url("https", "http", "oci")]
ChartVersion = Annotated[
    Text, matching(r"v?\d+\.\d+\.\d+([-+][-+.\w]+)?", "not an exact version", "Write all three numbers, as in 1.14.1")
]


class Mirror(Model):
    path: FilePath | None = Field(None, description="A folder on the machine that runs Pulumi.")
    url: Url | None = Field(None, description="A server that holds the same files.")

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.path is None) == (self.url is None):
            raise Invalid("a mirror is either a path or a url", "Give exactly one of them")
        return self


class Mirrors(Model):
    rke2: Mirror | None = Field(None, description="RKE2's release files, as VERSION/FILE.")
    charts: Mirror | None = Field(None, description="A Helm repository, an OCI registry, or NAME-VERSION.tgz files.")
    nvidia_packages: Mirror | None = Field(None, description="NVIDIA's repositories, as cuda and libnvidia-container.")


class Chart(Model):
    name: ObjectName | None = Field(None, description="The chart's name.")
    repository: Url | None = Field(None, description="A Helm repository or an OCI registry; `mirrors.charts` wins.")
    path: FilePath | None = Field(None, description="A local chart, folder or archive, in place of a repository.")

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.path and self.repository:
            raise Invalid("a chart comes from a path or from a repository", "Give only one of them")
        return self


class VersionedChart(Chart):
    version: ChartVersion | None = Field(None, description="The chart's version; a local chart needs none.")


class DraSettings(Model):
    version: ChartVersion = Field("0.4.1", description="The version of NVIDIA's DRA driver.")
    chart: Chart = Field(default_factory=Chart, description="By default NVIDIA's repository.")
    values: Passthrough = Field({}, description="Any other chart value.")


class GpuOperatorSettings(Model):
    mode: Mode = Field("install", description="`existing` uses someone else's operator; `none` waits for no GPU.")
    version: Annotated[
        Text, matching(r"v\d+\.\d+\.\d+", "not an operator release", "Write it in full, as in v26.3.3")
    ] = Field("v26.3.3", description="The chart's version.")
    namespace: Name = Field("gpu-operator", description="Made privileged for Pod Security.")
    chart: Chart = Field(default_factory=Chart, description="By default NVIDIA's repository.")
    values: Passthrough = Field({}, description="Any other chart value.")
    dra: DraSettings = Field(default_factory=DraSettings, description="Installed once a pool uses DRA.")
    timeout: Duration = Field("20m", description="How long the release, and then each node's GPUs, may take.")


class NodeClass(Model):
    api_version: Annotated[
        Text, matching(rf"{DNS_NAME}/v\w+", "not an API version", "Write one such as karpenter.k8s.aws/v1")
    ] = Field(description="The provider's group and version.")
    kind: Kind = Field(description="The provider's kind of NodeClass.")
    spec: Passthrough = Field({}, description="Passed through as it is.")

    def ref(self, name: str) -> NodeClassRef:
        return NodeClassRef(group=self.api_version.partition("/")[0], kind=self.kind, name=name)


ProviderId = Annotated[
    Text,
    matching(
        r"[ -~]*\{\{[ -~]+\}\}[ -~]*",
        "each node needs an ID of its own, and this is no template",
        'Write one such as "openstack:///{{ v1.instance_id }}", for `cloud-init query --format`',
    ),
]


class KarpenterCloudInit(Model):
    enabled: StrictBool = Field(True, description="`false` where Karpenter's nodes join by means of your own.")
    provider_id: ProviderId | None = Field(
        None, description="A template for `cloud-init query --format`. Those of Proxmox and AWS are derived."
    )
    rke2_url: Annotated[Text, url("https", "http")] | None = Field(
        None, description="RKE2's release files for these nodes, in place of `mirrors.rke2`."
    )
    preinstalled: StrictBool = Field(False, description="Their image has RKE2 of `rke2.version`, with its images.")
    config: Passthrough = Field({}, description="More cloud-config. Its files and commands come before ours.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.preinstalled and self.rke2_url:
            raise Invalid("nodes that have RKE2 already download none", "Give either preinstalled or rke2Url")
        return self


class KarpenterSettings(Model):
    mode: Mode = Field("existing", description="`install` installs `chart`; `none` says that there is no Karpenter.")
    chart: VersionedChart | None = Field(None, description="The provider's chart.")
    namespace: Name = Field("kube-system", description="Where the chart goes.")
    values: Passthrough = Field({}, description="The chart's values.")
    node_classes: dict[ObjectName, NodeClass] = Field({}, description="NodeClasses to create, by name.")
    cloud_init: KarpenterCloudInit = Field(
        default_factory=KarpenterCloudInit, description="How its nodes join the site's own RKE2."
    )
    timeout: Duration = Field("5m", description="How long the release, and then each NodePool, may take.")
