"""Every offline fault of a site document, at once."""

from collections.abc import Collection

from gpuyard.render.rendering import Rendering, render_site
from gpuyard.site import Finding
from gpuyard.site.checks.secrets import check_secrets
from gpuyard.site.parse import parse_site


def check_document(document: object, secret_names: Collection[str] | None) -> tuple[Rendering | None, list[Finding]]:
    """With errors, the rendering is of what could be read. `secret_names` is None where they are not known."""
    parsed = parse_site(document)
    if parsed.site is None:
        return None, parsed.findings
    rendering = render_site(parsed.site, gaps=parsed.gaps)
    unset = [] if secret_names is None else check_secrets(parsed.site, secret_names)
    return rendering, [*parsed.findings, *rendering.findings, *unset]
