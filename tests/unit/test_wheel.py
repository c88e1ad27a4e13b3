import zipfile

from hatchling.builders.wheel import WheelBuilder

from gpuyard import __version__
from support.sites import ROOT
from support.wheels import packaged_files


def test_the_wheel_holds_every_file_of_the_packages_and_the_licence_and_no_more(tmp_path):
    [built] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    about, expected = f"gpuyard-{__version__}.dist-info/", packaged_files()
    with zipfile.ZipFile(built) as wheel:
        assert {name for name in wheel.namelist() if not name.startswith(about)} == expected.keys()
        assert wheel.getinfo("gpuyard/host/scripts/askpass.sh").external_attr >> 16 & 0o111
        assert b"Apache License" in wheel.read(f"{about}licenses/LICENSE")
        assert b"License-Expression: Apache-2.0" in wheel.read(f"{about}METADATA")
    assert {"gpuyard/py.typed", "gpuyard_policies/py.typed", "gpuyard/lab/go/kwok/go.mod"} < expected.keys()
