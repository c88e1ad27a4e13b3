"""cloud-init's own validator, from the distribution's package."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Literal

from gpuyard.lab.cache import cached, run_quietly
from gpuyard.waiting import Failure

Kind = Literal["cloud-config", "network-config"]

_UNPACK = Path(__file__).with_name("scripts") / "unpack_cloud_init.sh"


def cloud_init_modules() -> Path:
    if not shutil.which("apt-get"):
        raise Failure("there is no apt-get to fetch cloud-init with. Run this on Debian or Ubuntu.")

    def build(folder: Path) -> None:
        run_quietly(["bash", _UNPACK, folder])

    return cached("cloud-init", _UNPACK.read_text(), "Downloading cloud-init with apt-get: a few seconds.", build)


def schema_complaints(text: str, kind: Kind) -> str:
    """What `cloud-init schema` has against it, deprecations included. Empty if it is valid."""
    command = [sys.executable, "-P", __file__, kind, str(cloud_init_modules())]
    result = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
    return (result.stdout + result.stderr).strip() or ("the validator died" if result.returncode else "")


def _validate(kind: str, modules: str) -> None:
    """Calls what the command calls. The command itself first looks for this machine's datasource."""
    sys.path.insert(0, modules)
    from cloudinit.config import schema  # type: ignore[import-not-found]
    from cloudinit.net import netplan  # type: ignore[import-not-found]

    # Where netplan is installed it would leave the check to a library that this Python lacks.
    netplan.available = lambda: False
    schema_type = schema.SchemaType(kind)
    try:
        if not schema.validate_cloudconfig_file("/dev/stdin", schema.get_schema(schema_type), schema_type):
            sys.exit(f"it was not checked as {kind}")
    except (schema.SchemaValidationError, RuntimeError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _validate(*sys.argv[1:])
