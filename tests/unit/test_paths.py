"""The paths in a site."""

import pytest

from gpuyard.cli.reference.shapes import keys_of, places
from gpuyard.site import Chart
from support.checking import check, written
from support.sites import local

CHARTS = [
    ".".join((*place, key.name, "path"))
    for model, place in places().items()
    for key in keys_of(model)
    if issubclass(key.shape.model, Chart)
]


@pytest.mark.parametrize("place", CHARTS)
@pytest.mark.parametrize(("path", "words"), [("missing.tgz", "does not exist"), ("~/a.tgz", "does not expand ~")])
def test_the_path_of_every_chart_is_checked(tmp_path, place, path, words):
    site = local({"monitoring": {}, place.removesuffix(".path"): {"path": path}})
    found = check(written(tmp_path / "site.yaml", site)).report["findings"]
    assert place in [each["place"] for each in found if words in each["reason"]]
