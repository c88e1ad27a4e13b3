"""A running lab, and how to work in it."""

import json
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from gpuyard.lab.project import environment
from gpuyard.lab.sandbox import Sandbox
from gpuyard.lab.tools import SCRIPTS
from gpuyard.site.extends import SITE_KEY
from gpuyard.site.source import SECRETS_KEY
from gpuyard.waiting import Failure

# In a project.
LAB_FOLDER = Path(".gpuyard", "lab")

Command = Sequence[str | Path]


class Lab:
    # For one command, in seconds.
    patience = 900

    def __init__(self, folder: Path, sandbox: Sandbox) -> None:
        self.folder, self.sandbox = folder, sandbox
        self.project, self.environment = folder / "project", environment(folder)
        self._selected: str | None = None

    @classmethod
    def find(cls, folder: Path) -> "Lab | None":
        sandbox = Sandbox.find(folder)
        return cls(folder, sandbox) if sandbox else None

    def run(self, *command: str | Path, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
        """Runs a command inside the lab, in its Pulumi project."""
        result = subprocess.run(
            self.entered(command),
            env=self.environment,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=self.patience,
        )
        if check and result.returncode:
            raise Failure(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
        return result

    def attach(self, *command: str | Path) -> int:
        """The same, on our terminal."""
        return subprocess.call(self.entered(command), env=self.environment)

    def spawn(self, log: str, *command: str | Path) -> None:
        """The same, in the background for as long as the lab lasts."""
        with (self.folder / f"{log}.log").open("a") as output:
            detached = self.entered(["setsid", "--fork", *command])
            subprocess.run(detached, env=self.environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def entered(self, command: Command) -> list[str]:
        return self.sandbox.enter(command, self.project)

    def on_host(self, host: str, *command: str, stdin: str = "", check: bool = True) -> str:
        return self.run("bash", SCRIPTS / "on_host.sh", host, *command, stdin=stdin, check=check).stdout

    def get(self, *what: str) -> Any:
        return json.loads(self.run("kubectl", "get", *what, "--output=json").stdout)

    def configure(self, stack: str, site: dict[str, Any]) -> None:
        """Selects a stack, new or not, and gives it this site."""
        file = self.project / "stacks" / f"Pulumi.{stack}.yaml"
        if stack != self._selected or not file.exists():
            self.run("pulumi", "stack", "select", "--create", stack)
        self._selected = stack
        settings = (yaml.safe_load(file.read_text()) if file.exists() else None) or {}
        settings["config"] = (settings.get("config") or {}) | {SITE_KEY: json.loads(json.dumps(site))}
        file.write_text(yaml.safe_dump(settings, sort_keys=False))

    def set_secret(self, name: str, value: str) -> None:
        self.run("pulumi", "config", "set", "--secret", "--path", f"{SECRETS_KEY}[{json.dumps(name)}]", stdin=value)

    def remove(self) -> None:
        self.sandbox.stop()
        shutil.rmtree(self.folder)
