"""The keys of RKE2's config.yaml and their types. RKE2 itself only warns about a key that it does not know."""

KNOWN_RELEASE = (1, 35, 7)


def _by_key(**keys_by_type: str) -> dict[str, str]:
    return {key: kind for kind, keys in keys_by_type.items() for key in keys.split()}


AGENT_KEYS = _by_key(
    bool="""
        alsologtostderr debug disable-default-registry-endpoint enable-pprof node-name-from-cloud-provider-metadata
        nonroot-devices protect-kernel-defaults selinux with-node-id
    """,
    int="""
        lb-server-port v
    """,
    list="""
        airgap-extra-registry cloud-controller-manager-extra-env cloud-controller-manager-extra-mount
        control-plane-probe-configuration control-plane-resource-limits control-plane-resource-requests
        etcd-extra-env etcd-extra-mount kube-apiserver-extra-env kube-apiserver-extra-mount
        kube-controller-manager-extra-env kube-controller-manager-extra-mount kube-proxy-arg kube-proxy-extra-env
        kube-proxy-extra-mount kube-scheduler-extra-env kube-scheduler-extra-mount kubelet-arg node-external-dns
        node-external-ip node-internal-dns node-ip node-label node-taint
    """,
    string="""
        audit-policy-file bind-address cloud-controller-manager-image cloud-provider-config cloud-provider-name
        config container-runtime-endpoint data-dir default-runtime etcd-image image-credential-provider-bin-dir
        image-credential-provider-config kube-apiserver-image kube-controller-manager-image kube-proxy-image
        kube-scheduler-image kubelet-path log node-name pause-image pod-security-admission-config-file
        private-registry profile resolv-conf runtime-image server snapshotter system-default-registry token
        token-file vmodule
    """,
)
SERVER_KEYS = AGENT_KEYS | _by_key(
    bool="""
        cluster-reset disable-agent disable-apiserver disable-cloud-controller disable-controller-manager
        disable-etcd disable-kube-proxy disable-scheduler embedded-registry enable-servicelb etcd-disable-snapshots
        etcd-expose-metrics etcd-s3 etcd-s3-insecure etcd-s3-skip-ssl-verify etcd-snapshot-compress prime
        secrets-encryption supervisor-metrics tls-san-security
    """,
    duration="""
        etcd-s3-timeout etcd-snapshot-reconcile-interval
    """,
    int="""
        etcd-s3-retention etcd-snapshot-retention
    """,
    list="""
        cluster-cidr cluster-dns cni disable etcd-arg helm-controller-arg ingress-controller kube-apiserver-arg
        kube-cloud-controller-manager-arg kube-controller-manager-arg kube-scheduler-arg service-cidr tls-san
    """,
    string="""
        advertise-address agent-token agent-token-file cluster-domain cluster-reset-restore-path datastore-cafile
        datastore-certfile datastore-endpoint datastore-keyfile egress-selector-mode etcd-s3-access-key
        etcd-s3-bucket etcd-s3-bucket-lookup-type etcd-s3-config-secret etcd-s3-endpoint etcd-s3-endpoint-ca
        etcd-s3-folder etcd-s3-proxy etcd-s3-region etcd-s3-secret-key etcd-s3-session-token etcd-snapshot-dir
        etcd-snapshot-name etcd-snapshot-schedule-cron helm-job-image secrets-encryption-provider
        service-node-port-range servicelb-namespace write-kubeconfig write-kubeconfig-group write-kubeconfig-mode
    """,
)

# A server that differs from the others in one of these cannot join.
SAME_ON_ALL_SERVERS = frozenset(
    [
        "agent-token",
        "cluster-cidr",
        "cluster-dns",
        "cluster-domain",
        "disable-cloud-controller",
        "disable-kube-proxy",
        "egress-selector-mode",
        "embedded-registry",
        "enable-servicelb",
        "secrets-encryption-provider",
        "service-cidr",
        "supervisor-metrics",
    ]
)
SECRET_KEYS = frozenset(["etcd-s3-access-key", "etcd-s3-secret-key", "etcd-s3-session-token"])
CHOICES = {
    "cni": ("none", "calico", "canal", "cilium", "flannel", "multus"),
    "ingress-controller": ("none", "ingress-nginx", "traefik"),
    "profile": ("cis", "etcd"),
    "egress-selector-mode": ("agent", "cluster", "pod", "disabled"),
    "secrets-encryption-provider": ("aescbc", "secretbox"),
    "etcd-s3-bucket-lookup-type": ("auto", "dns", "path"),
}
BUNDLED_CHARTS = (
    "rke2-calico",
    "rke2-calico-crd",
    "rke2-canal",
    "rke2-cilium",
    "rke2-coredns",
    "rke2-flannel",
    "rke2-ingress-nginx",
    "rke2-metrics-server",
    "rke2-multus",
    "rke2-runtimeclasses",
    "rke2-snapshot-controller",
    "rke2-snapshot-controller-crd",
    "rke2-snapshot-validation-webhook",
    "rke2-traefik",
    "rke2-traefik-crd",
    "rancher-vsphere-cpi",
    "rancher-vsphere-csi",
    "harvester-cloud-provider",
    "harvester-csi-driver",
)
