"""Arguments and exit codes: 0 fine, warnings too; 1 errors or failure; 2 wrong usage."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from gpuyard.cli import check, kubeconfig, render
from gpuyard.site import SiteError
from gpuyard.waiting import Failure

_SITE = "a stack name, or the path of a stack file or a site file"


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
    except (SiteError, Failure, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gpuyard", description="Hybrid GPU Kubernetes clusters from one site file.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    checking = commands.add_parser("check", help="report every fault of a site, offline")
    checking.set_defaults(run=lambda given: check.run(given.site, given.json, given.previous))
    checking.add_argument("--previous", metavar="SITE", help="also judge the change from this site, taken as live")
    rendering = commands.add_parser("render", help="print the RKE2 configs, Helm values and manifests, offline")
    rendering.set_defaults(run=lambda given: render.run(given.site, given.json))
    for command in (checking, rendering):
        command.add_argument("site", metavar="SITE", help=_SITE)
        command.add_argument("--json", action="store_true", help="print JSON")

    access = commands.add_parser("kubeconfig", help="merge the cluster's kubeconfig into yours, under the site's name")
    access.set_defaults(
        run=lambda given: (
            kubeconfig.print_for_argocd(given.site)
            if given.argocd
            else kubeconfig.run(given.site, given.output, given.force)
        )
    )
    access.add_argument("site", metavar="SITE", help="a stack name, or the path of a stack file")
    target = access.add_mutually_exclusive_group()
    target.add_argument(
        "--argocd", action="store_true", help="print the Secret that registers the cluster with Argo CD"
    )
    target.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="default: $KUBECONFIG or ~/.kube/config; - prints it"
    )
    access.add_argument("--force", action="store_true", help="replace another cluster's entries of the same name")
    return parser
