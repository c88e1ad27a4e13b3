"""What the commands that act on a live site share."""

import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager

from gpuyard.cli.stack import Stack
from gpuyard.waiting import Failure, redacted


@contextmanager
def working_on(site: str) -> Iterator[Stack]:
    """In the project's folder, where the site's paths start. A host's words may quote a secret."""
    stack = Stack(site)
    with chdir(stack.project):
        secrets = stack.secrets
        try:
            yield stack
        except Failure as failure:
            raise Failure(redacted(str(failure), secrets)) from None


def require_own_servers(stack: Stack) -> None:
    if stack.site.existing_cluster:
        raise Failure(f"the servers of {stack.site.name} are someone else's, and so is that job.")


def confirm_name(stack: Stack, consequence: str, given: str | None) -> None:
    name = stack.site.name
    print(consequence, flush=True)
    if given is None:
        print(f"To go on, type the site's name, {name}: ", end="", flush=True)
        given = sys.stdin.readline().strip()
    if given != name:
        raise Failure(f"that is not the site's name, so nothing was changed. A script gives it with --confirm {name}.")
