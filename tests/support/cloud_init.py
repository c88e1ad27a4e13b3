"""The real `cloud-init schema`."""

from gpuyard.lab.cloud_init import schema_complaints


def assert_valid(text, kind="cloud-config"):
    """`kind` may also be network-config. A deprecation fails too, and so does text that cloud-init would not check."""
    complaints = schema_complaints(text, kind)
    assert not complaints, complaints
