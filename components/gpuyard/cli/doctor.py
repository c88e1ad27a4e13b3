"""gpuyard doctor."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

from pydantic.alias_generators import to_camel

from gpuyard.cli.review import review_site
from gpuyard.cli.stack import Stack, existing_api
from gpuyard.cli.table import table
from gpuyard.doctor.bundle import write_bundle
from gpuyard.doctor.examination import Examination
from gpuyard.doctor.report import Checkup
from gpuyard.doctor.smoke import run_smoke
from gpuyard.host.gpu_facts import NVIDIA, Card
from gpuyard.kube.api import Api
from gpuyard.render.images import SMOKE_IMAGE
from gpuyard.render.rendering import Rendering
from gpuyard.site import Site, SiteError
from gpuyard.site.fields import secrets_in
from gpuyard.site.findings import errors_in
from gpuyard.site.gpu_catalog import MODEL_OF_PCI_ID
from gpuyard.site.source import find_site, project_folder
from gpuyard.tasks.cluster import FetchKubeconfig
from gpuyard.waiting import Failure, redacted


@dataclass(frozen=True)
class Smoke:
    image: str | None
    seconds: int


def run(name: str, as_json: bool, smoke: Smoke | None, bundle: Path | None) -> int:
    review = review_site(name, with_rules=False)
    if review.rendering is None:
        raise SiteError(errors_in(review.findings))
    with ExitStack() as context:
        target = bundle and context.enter_context(_new_private_file(bundle.resolve()))
        file = find_site(name).resolve()
        stack = Stack(name) if file.name.startswith("Pulumi.") else None
        context.enter_context(chdir(project_folder(file.parent)))
        rendering, secrets, kubeconfig = _live(stack, review.rendering)

        def tell(line: str) -> None:
            print(redacted(line, secrets), file=sys.stderr, flush=True)

        examination = Examination(rendering, secrets)
        examination.examine_hosts(tell, with_logs=bundle is not None, with_kubeconfigs=True)
        examination.examine_cluster(lambda: _connect(examination, kubeconfig))
        checkups = list(examination.checkups.values())
        if smoke and examination.cluster:
            checkups += run_smoke(rendering, examination.cluster, smoke.image or SMOKE_IMAGE, smoke.seconds, tell)
        report = _report(rendering.site, checkups, secrets)
        if target:
            write_bundle(target, examination, report)
            tell(f"wrote {bundle}")
    print(json.dumps(report, indent=2) if as_json else _text(report))
    return 0 if report["ok"] else 1


@contextmanager
def _new_private_file(path: Path) -> Iterator[IO[bytes]]:
    """Made before the long part, so that a bad path fails at once."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError as error:
        raise Failure(f"cannot create {path}: {error.strerror}. Give --bundle a new file.") from None
    with os.fdopen(descriptor, "wb") as file:
        try:
            yield file
        except BaseException:
            path.unlink()
            raise


def _live(stack: Stack | None, offline: Rendering) -> tuple[Rendering, Mapping[str, str], str | None]:
    """The members, secrets and kubeconfig of the stack. Without one, the hosts are those of a new cluster."""
    try:
        if stack:
            stored = stack.history.printed(FetchKubeconfig, f"{stack.site.name}/kubeconfig")
            return stack.rendering, stack.secrets, stored
    except Failure as failure:
        print(f"warning: {failure} Going on without its state.", file=sys.stderr)
    logins = [offline.site.existing_cluster, *(node.ssh for node in offline.nodes.values())]
    if needed := sorted({name for login in logins for _, name in secrets_in(login)}):
        raise Failure(f"logging in takes the secret {needed[0]}, which only a stack has. Give the stack's name.")
    return offline, {}, None


def _connect(examination: Examination, kubeconfig: str | None) -> Api:
    nodes = examination.rendering.nodes
    if cluster := examination.rendering.site.existing_cluster:
        return existing_api(cluster, examination.secrets)
    # A server's own is the fresher.
    if server := min(examination.kubeconfigs, default=None):
        addresses = [nodes[server].address, *nodes[server].peers.values()]
        return Api(kubeconfig=examination.kubeconfigs[server], servers=addresses)
    if kubeconfig is None:
        raise Failure("no server runs and gives its kubeconfig, so no Node was looked at.")
    return Api(kubeconfig=kubeconfig, servers=[node.address for node in nodes.values() if node.role == "server"])


def _report(site: Site, checkups: list[Checkup], secrets: Mapping[str, str]) -> dict[str, Any]:
    models = MODEL_OF_PCI_ID | {each: name for name, spec in site.catalog.gpu_models.items() for each in spec.pci_ids}

    def described(card: Card) -> dict[str, object]:
        model = models.get(card.device_id) if card.vendor_id == NVIDIA else None
        return asdict(card) | {"vendor": card.vendor, "model": model or f"{card.vendor_id}:{card.device_id}"}

    nodes = []
    for checkup in checkups:
        faults = [{"layer": layer, **asdict(f), "reason": redacted(f.reason, secrets)} for layer, f in checkup.faults]
        nodes.append(
            {
                "name": checkup.name,
                "pool": checkup.pool,
                "broken": next((fault for fault in faults if not fault["warning"]), None),
                "faults": faults,
                "summary": checkup.summary,
                "cards": [{to_camel(key): value for key, value in described(card).items()} for card in checkup.cards],
            }
        )
    return {"ok": not any(node["broken"] for node in nodes), "nodes": nodes}


def _text(report: Mapping[str, Any]) -> str:
    rows, details = [("NODE", "POOL", "CARDS", "RESULT")], []
    for node in report["nodes"]:
        broken = node["broken"]
        result = f"{broken['layer']}: {broken['code']}" if broken else ", ".join(filter(None, ("ok", node["summary"])))
        rows.append((node["name"], node["pool"] or "-", _inventory(node["cards"]), result))
        name = f"{node['name']} {node['pool']}" if node["name"].startswith("(smoke") else node["name"]
        for fault in (fault for fault in node["faults"] if fault is broken or fault["warning"]):
            kind = "warning" if fault["warning"] else "error"
            details.append(f"{name}: {kind}: [{fault['code']}] {fault['reason']}. {fault['remedy']}.")
        if above := [fault["code"] for fault in node["faults"] if not (fault is broken or fault["warning"])]:
            details.append(f"{name}: above that: {', '.join(above)}")
    return "\n".join([table(rows), *([""] if details else []), *details])


def _inventory(cards: list[dict[str, Any]]) -> str:
    """A server's own display chip, of some other vendor, is only in the JSON."""
    counts = Counter[str]()
    for card in (card for card in cards if card["vendor"] != card["vendorId"]):
        if card["vendorId"] == NVIDIA:
            counts[card["model"] + (" on vfio-pci" if card["driver"] == "vfio-pci" else "")] += 1
        else:
            counts[f"{card['vendor']} {card['model']} (not allocated)"] += 1
    return ", ".join(f"{count} x {name}" for name, count in counts.items()) or "-"
