"""What it takes to boot a lab's hosts. It is kept in the lab's folder, where the lab's platform finds it."""

from pathlib import Path
from zlib import crc32

from pydantic import BaseModel

from gpuyard.lab.standins.rke2.pods import IMAGES, PROGRAMS
from gpuyard.lab.tools import SCRIPTS, Tools
from gpuyard.waiting import Failure

_FILE = "hosts.json"


class HostKit(BaseModel):
    folder: Path
    image: Path
    binds: list[str]

    @classmethod
    def of(cls, folder: Path, tools: Tools) -> "HostKit":
        if tools.host_image is None:
            raise Failure("the lab's hosts need root.")
        binds = [f"--bind-ro={tools.programs[name]}:{IMAGES / name}" for name in PROGRAMS]
        return cls(folder=folder, image=tools.host_image, binds=binds)

    @classmethod
    def load(cls, folder: Path) -> "HostKit":
        return cls.model_validate_json((folder / _FILE).read_text())

    def save(self) -> None:
        (self.folder / _FILE).write_text(self.model_dump_json())

    def machine(self, name: str) -> Path:
        """Its hardware, and under `root` the files that it starts with."""
        return self.folder / "hardware" / "machines" / name

    def boot(self, name: str, address: str, user: str) -> list[str | Path]:
        """The command, which must run inside the lab."""
        arguments = (name, _number(name), address, user, str(self.image), str(self.machine(name)), *self.binds)
        return ["bash", SCRIPTS / "boot_host.sh", *arguments]

    def remove(self, name: str) -> list[str | Path]:
        return ["bash", SCRIPTS / "remove_host.sh", name, _number(name), self.machine(name)]


def _number(name: str) -> str:
    """An interface's name is too short for a host's."""
    return str(crc32(name.encode()))
