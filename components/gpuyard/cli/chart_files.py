"""Reads a local chart, folder or archive, for the images that it names."""

import io
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

import yaml

from gpuyard.render.chart_images import ChartContents

Files = dict[str, bytes]
# Some charts put a v before their appVersion to make a tag.
_ADDS_V = b'printf "v%s" .Chart.AppVersion'
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Unreadable(Exception):
    pass


def read_chart(path: Path) -> ChartContents:
    try:
        if path.is_dir():
            files = {file.relative_to(path).as_posix(): file.read_bytes() for file in path.rglob("*") if file.is_file()}
            return _contents(files)
        with path.open("rb") as archive:
            return _contents(_unpacked(archive))
    except (OSError, EOFError, ValueError, tarfile.TarError, zlib.error, yaml.YAMLError) as error:
        raise Unreadable(str(error).partition("\n")[0].rstrip(":")) from None


def _unpacked(stream: IO[bytes]) -> Files:
    """An archive has the chart in a folder."""
    with tarfile.open(fileobj=stream) as archive:
        members = ((PurePosixPath(each.name).parts[1:], each) for each in archive if each.isfile())
        return {"/".join(parts): file.read() for parts, each in members if (file := archive.extractfile(each))}


def _contents(files: Files) -> ChartContents:
    chart = _map(files, "Chart.yaml")
    if "name" not in chart:
        raise ValueError("it has no Chart.yaml with a name")
    by_name = {_map(each, "Chart.yaml").get("name"): each for each in _subcharts(files)}
    listed = [each for each in chart.get("dependencies") or () if isinstance(each, dict)]
    listed += [{"name": name} for name in by_name if all(each.get("name") != name for each in listed)]
    subcharts = {
        str(each.get("alias") or each["name"]): (_contents(by_name[each["name"]]), str(each.get("condition", "")))
        for each in listed
        if each.get("name") in by_name
    }
    tag = str(chart.get("appVersion") or "")
    adds_v = any(_ADDS_V in text for name, text in files.items() if name.startswith("templates/"))
    return ChartContents(_map(files, "values.yaml"), f"v{tag}" if adds_v and tag[:1].isdigit() else tag, subcharts)


def _subcharts(files: Files) -> Iterator[Files]:
    for name, content in files.items():
        match name.split("/"):
            case ["charts", archive] if archive.endswith(".tgz"):
                yield _unpacked(io.BytesIO(content))
            case ["charts", folder, "Chart.yaml"]:
                home = f"charts/{folder}/"
                yield {each.removeprefix(home): text for each, text in files.items() if each.startswith(home)}


def _map(files: Files, name: str) -> dict[str, Any]:
    document = yaml.load(files.get(name, b""), _LOADER)
    return document if isinstance(document, dict) else {}
