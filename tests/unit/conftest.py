"""The fixtures that several files use."""

import json
import re
from textwrap import dedent

import pytest
import yaml

from gpuyard.cli.importing import run
from gpuyard.cli.main import main
from gpuyard.cli.review import review_site
from support.cases import example
from support.checking import written
from support.importing import ANSWERS, SECRET, Result
from support.sites import edited


@pytest.fixture
def imported(tmp_path, capsys):
    def command(content, name="hosts", cluster=None, beside=None):
        for path, text in {name: content, **(beside or {})}.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
        result = Result(run(tmp_path / name, cluster), *capsys.readouterr())
        assert SECRET not in result.out + result.err
        return result

    return command


@pytest.fixture
def checked(tmp_path):
    def review(result, answers=ANSWERS):
        def answer(match):
            return f"{match[1]}: {answers[match[1]]}" if match[1] in answers else match[0]

        answered = re.sub(r"(\w+): (\$FILL_IN)?  # .*", answer, result.out)
        # Most of these clusters are too small for production's rules.
        (tmp_path / "site.yaml").write_text(f"environment: development\n{answered}")
        return review_site(str(tmp_path / "site.yaml"))

    return review


@pytest.fixture
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def example_stack(tmp_path):
    def write(edits=None, name="reference", file="Pulumi.new.yaml"):
        return written(tmp_path / file, {"config": {"gpuyard:site": edited(example(name), edits)}})

    return write


@pytest.fixture
def on_site(capsys, in_a_project, tmp_path):
    def command(verb, site, *options):
        (tmp_path / "site.yaml").write_text(yaml.safe_dump(site))
        return main([verb, "site.yaml", *options]), *capsys.readouterr()

    return command


@pytest.fixture
def listed(on_site):
    def entries(site, kind):
        code, out, _ = on_site("artifacts", site, "--json")
        assert code == 0
        return [each for each in json.loads(out)["artifacts"] if each["kind"] == kind]

    return entries
