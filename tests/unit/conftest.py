"""The fixtures that several files use."""

import re
from textwrap import dedent

import pytest

from gpuyard.cli.importing import run
from gpuyard.cli.review import review_site
from support.importing import ANSWERS, SECRET, Result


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
