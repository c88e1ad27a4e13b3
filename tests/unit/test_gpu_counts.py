import pytest

from gpuyard.kube.gpus import shortfall


@pytest.mark.parametrize(
    ("allocatable", "labels", "ready", "expected"),
    [
        ({"nvidia.com/gpu": "8"}, {}, "True", None),
        ({"nvidia.com/gpu": "6", "nvidia.com/mig-1g.10gb": "14"}, {}, "True", None),
        ({"nvidia.com/gpu": "7"}, {}, "True", "n advertises 7 of its 8 GPUs"),
        ({}, {}, "True", "n advertises 0 of its 8 GPUs"),
        ({"nvidia.com/gpu": "8"}, {"nvidia.com/gpu.replicas": "4"}, "True", "n advertises 2 of its 8 GPUs"),
        (
            {"nvidia.com/gpu": "8"},
            {"nvidia.com/gpu-driver-upgrade-state": "upgrade-required"},
            "True",
            "n is in a driver upgrade (upgrade-required)",
        ),
        ({"nvidia.com/gpu": "8"}, {}, "Unknown", "n has its GPUs, but it is not Ready: silent"),
    ],
)
def test_what_counts_as_having_all_gpus(allocatable, labels, ready, expected):
    status = {"allocatable": allocatable, "conditions": [{"type": "Ready", "status": ready, "message": "silent"}]}
    assert shortfall({"metadata": {"name": "n", "labels": labels}, "status": status}, cards=8) == expected
