"""Mistakes from the field, by their row in ../shared/cases.md: each row's own input first, then others of its kind."""

from functools import cache

import pytest

from gpuyard.site.source import read_site
from support.sites import SHARED


@cache
def example(name):
    """Without its service, which many of these edits would leave with no GPU; test_services.py has its rows."""
    document = read_site(SHARED / "sites" / f"{name}.yaml").document
    return {key: value for key, value in document.items() if key != "inferenceServices"}


def rows(table):
    listed = [(row, number, case) for row, cases in table.items() for number, case in enumerate(cases)]
    return pytest.mark.parametrize("case", [pytest.param(case, id=f"row{row}-{n}") for row, n, case in listed])


def key(place, given, *said):
    """An edit that is refused in its own place."""
    return {place: given}, place, *said
