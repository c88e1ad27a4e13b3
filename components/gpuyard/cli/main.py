"""Arguments and exit codes: 0 fine, warnings too; 1 errors or failure; 2 wrong usage."""

import argparse
import io
import os
import re
import sys
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from gpuyard import __version__, cli
from gpuyard.startup import collect_less
from gpuyard.waiting import Failure

_SITE = "a stack name, or the path of a stack file or a site file"
_STACK = "a stack name, or the path of a stack file"


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a character of the user's own
    collect_less()
    arguments = _parser().parse_args(argv)
    from gpuyard.site import SiteError  # not before: it loads every model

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
    parser.add_argument("--version", action="version", version=f"gpuyard {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    starting = commands.add_parser("init", help="make a Pulumi project, with stacks to start from and the policy pack")
    starting.set_defaults(run=lambda given: cli.new_project.run(given.folder))
    starting.add_argument("folder", metavar="DIR", type=Path, help="no file in it is ever overwritten")

    checking = commands.add_parser("check", help="report every fault of a site, offline")
    checking.set_defaults(run=lambda given: cli.check.run(given.site, given.json, given.previous, given.manifests))
    checking.add_argument("--previous", metavar="SITE", help="also judge the change from this site, taken as live")
    _add_manifests(checking, "files or folders to judge too")
    rendering = commands.add_parser("render", help="print the RKE2 configs, Helm values and manifests, offline")
    rendering.set_defaults(run=lambda given: cli.render.run(given.site, given.json))
    for command in (checking, rendering):
        command.add_argument("site", metavar="SITE", help=_SITE)
        command.add_argument("--json", action="store_true", help="print JSON")
    _add_artifacts(commands.add_parser("artifacts", help="list what a site downloads, and where it expects each"))

    access = commands.add_parser("kubeconfig", help="merge the cluster's kubeconfig into yours, under the site's name")
    access.set_defaults(
        run=lambda given: (
            cli.kubeconfig.print_for_argocd(given.site)
            if given.argocd
            else cli.kubeconfig.run(given.site, given.output, given.force)
        )
    )
    access.add_argument("site", metavar="SITE", help=_STACK)
    target = access.add_mutually_exclusive_group()
    target.add_argument(
        "--argocd", action="store_true", help="print the Secret that registers the cluster with Argo CD"
    )
    target.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="default: $KUBECONFIG or ~/.kube/config; - prints it"
    )
    access.add_argument("--force", action="store_true", help="replace another cluster's entries of the same name")
    _add_planning(commands.add_parser)
    reading = commands.add_parser(
        "import", help="print a site from an Ansible inventory, a TOML catalogue or NodePools"
    )
    reading.set_defaults(run=lambda given: cli.importing.run(given.file, given.cluster))
    reading.add_argument("file", metavar="FILE", type=Path)
    reading.add_argument("--cluster", metavar="NAME", help="the site's name, and which cluster of several to take")
    _add_doctor(commands.add_parser("doctor", help="name the first broken layer of each node, and the remedy"))
    _add_day_two(commands.add_parser)
    _add_rehearse(commands.add_parser("rehearse", help="run a site, or a change to it, in a lab on this machine"))
    return parser


def _add_artifacts(command: argparse.ArgumentParser) -> None:
    command.set_defaults(run=lambda given: cli.artifacts.run(given.site, given.form or "text"))
    command.add_argument("site", metavar="SITE", help=_SITE)
    either = command.add_mutually_exclusive_group()
    either.add_argument("--json", dest="form", action="store_const", const="json", help="print JSON")
    either.add_argument(
        "--plain", dest="form", action="store_const", const="plain", help="KIND SOURCE TARGET NAME VERSION, with tabs"
    )


def _add_planning(add: Callable[..., argparse.ArgumentParser]) -> None:
    previewing = add("plan", help="preview with the policy pack, and say what it does to running nodes and GPUs")
    previewing.set_defaults(run=lambda given: cli.planning.plan(given.site, given.live, given.form or "text"))
    previewing.add_argument("--live", action="store_true", help="also probe the hosts, and fail on drift")
    either = previewing.add_mutually_exclusive_group()
    either.add_argument("--json", dest="form", action="store_const", const="json", help="print JSON")
    either.add_argument("--markdown", dest="form", action="store_const", const="markdown", help="for a pull request")
    updating = add("up", help="show the plan, and run `pulumi up` with the policy pack")
    updating.set_defaults(run=lambda given: cli.planning.up(given.site, given.yes))
    updating.add_argument("-y", "--yes", action="store_true", help="show no plan, and do not ask")
    for command in (previewing, updating):
        command.add_argument("site", metavar="SITE", help=_STACK)


def _add_rehearse(command: argparse.ArgumentParser) -> None:
    def run(given: argparse.Namespace) -> int:
        from gpuyard.lab import rehearsal

        return rehearsal.run(rehearsal.Rehearsal(**{key: its for key, its in vars(given).items() if key != "run"}))

    command.set_defaults(run=run)
    command.add_argument("site", metavar="SITE", help=_SITE)
    command.add_argument(
        "--from", dest="old", metavar="OLD", help="build this site first, and compare the change with its plan"
    )
    _add_manifests(command, "files or folders of workloads to place")
    command.add_argument("--sample", metavar="HOSTS", type=int, default=12, help="sample a larger site; default: 12")
    command.add_argument("--keep", action="store_true", help="leave the lab up")
    command.add_argument("--folder", type=Path, help="where the lab keeps its files; default: .gpuyard/lab")
    command.add_argument("--operator-chart", type=Path, metavar="PATH", help="the real chart, in place of the stand-in")
    command.add_argument("--json", dest="as_json", action="store_true", help="print JSON")


def _add_manifests(command: argparse.ArgumentParser, purpose: str) -> None:
    command.add_argument("--manifests", metavar="PATH", type=Path, nargs="+", action="extend", default=[], help=purpose)


def _add_doctor(command: argparse.ArgumentParser) -> None:
    def run(given: argparse.Namespace) -> int:
        if (given.smoke_image or given.smoke_timeout) and not given.smoke:
            command.error("--smoke-image and --smoke-timeout go with --smoke")
        smoke = cli.doctor.Smoke(given.smoke_image, given.smoke_timeout or 900) if given.smoke else None
        bundle = Path(f"gpuyard-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.tar.gz") if given.bundle is True else given.bundle
        return cli.doctor.run(given.site, given.json, smoke, bundle)

    command.set_defaults(run=run)
    command.add_argument("site", metavar="SITE", help=_SITE)
    command.add_argument("--json", action="store_true", help="print JSON")
    command.add_argument("--smoke", action="store_true", help="also run a CUDA job on each GPU pool")
    command.add_argument("--smoke-image", metavar="IMAGE", help="in place of NVIDIA's vectorAdd sample")
    command.add_argument("--smoke-timeout", metavar="DURATION", type=_duration, help="for each job; default: 15m")
    command.add_argument(
        "--bundle", metavar="FILE", type=Path, nargs="?", const=True, help="write a support archive, without secrets"
    )


def _duration(text: str) -> int:
    from gpuyard.site.fields import seconds

    if not re.fullmatch(r"(\d+[smh])+", text) or not seconds(text):
        raise argparse.ArgumentTypeError("use s, m and h, as in 90s or 10m")
    return seconds(text)


def _add_day_two(add: Callable[..., argparse.ArgumentParser]) -> None:
    saving = add("snapshot", help="take an etcd snapshot, or list those on the servers")
    restoring = add("restore", help="put the whole cluster back to a snapshot")
    rotating = add("rotate", help="replace the certificates or the tokens, in a roll")
    removing = add("teardown", help="uninstall everything, and empty the stack")
    for command in (saving, restoring, rotating, removing):
        command.add_argument("site", metavar="SITE", help=_STACK)
    for command in (restoring, removing):
        command.add_argument("--confirm", metavar="NAME", help="the site's name, in place of the question")

    saving.set_defaults(run=lambda given: cli.snapshot.run(given.site, None if given.list else given.name, given.json))
    either = saving.add_mutually_exclusive_group()
    either.add_argument("--name", default="on-demand", help="the start of its name")
    either.add_argument("--list", action="store_true", help="take none; list them")
    saving.add_argument("--json", action="store_true", help="print JSON")

    restoring.set_defaults(run=lambda given: cli.restore.run(given.site, given.snapshot, given.s3, given.confirm))
    either = restoring.add_mutually_exclusive_group(required=True)
    either.add_argument("snapshot", metavar="SNAPSHOT", nargs="?", help="its name, or a file on this machine")
    either.add_argument("--finish", action="store_true", help="only bring the stack in line with a restore")
    restoring.add_argument("--s3", action="store_true", help="take it from snapshots.s3")

    rotating.set_defaults(run=lambda given: cli.rotate.run(given.site, given.what, given.yes))
    rotating.add_argument("what", choices=("certificates", "tokens"))
    rotating.add_argument("-y", "--yes", action="store_true", help="do not ask after the preview")

    removing.set_defaults(run=lambda given: cli.teardown.run(given.site, given.confirm, given.leave_karpenter_nodes))
    removing.add_argument(
        "--leave-karpenter-nodes", action="store_true", help="for a cluster whose Karpenter no longer works"
    )
