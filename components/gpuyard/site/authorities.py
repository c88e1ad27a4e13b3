"""Reads the site's `caFiles`. Nodes get the certificates themselves, so no path is stored."""

import codecs
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from gpuyard.site.findings import Finding, Invalid

# They travel in each node's request, so the state has them twice for each node.
_MOST_BYTES = 48_000
_LARGEST_FILE = 2**20


@dataclass(frozen=True)
class _Certificate:
    pem: str
    subject: str
    expires: datetime


def authorities(paths: Sequence[str]) -> str:
    """Sorted and in one form, so that only another certificate is a change. A faulty file adds nothing."""
    return "".join(sorted({each.pem for path in paths if isinstance(read := _read(path), tuple) for each in read}))


def authority_faults(paths: Sequence[str]) -> Iterator[Finding]:
    """All but a missing file, which is an error only where Pulumi runs."""
    for index, path in enumerate(paths):
        place, read = ("caFiles", index), _read(path)
        if isinstance(read, Invalid):
            yield Finding(place, read.reason, read.remedy, Path(path).name)
        for each in read if isinstance(read, tuple) else ():
            if each.expires < datetime.now(UTC):
                reason = f"{each.subject} expired on {each.expires:%Y-%m-%d}"
                yield Finding(place, reason, "Replace it", Path(path).name, "warning")
    if (text := authorities(paths))[_MOST_BYTES:]:
        reason = f"{text.count('BEGIN')} certificates are too many"
        yield Finding(("caFiles",), reason, "Give only your own CAs: hosts trust the public ones already")


def missing_authorities(paths: Sequence[str]) -> Iterator[Finding]:
    for index, path in enumerate(paths):
        if _read(path) is None:
            remedy = "A relative path starts at the file that names it, or else at Pulumi.yaml"
            yield Finding(("caFiles", index), "it does not exist on this machine", remedy, Path(path).name)


def _read(path: str) -> tuple[_Certificate, ...] | Invalid | None:
    try:
        with Path(os.path.expanduser(path)).open("rb") as file:  # noqa: PTH111 (pathlib's raises for an unknown user)
            return _parse(file.read(_LARGEST_FILE))
    except FileNotFoundError:
        return None
    except OSError as error:
        return Invalid(f"it cannot be read: {error.strerror}", "Name a file of PEM certificates")
    except Invalid as invalid:
        return invalid


@lru_cache
def _parse(content: bytes) -> tuple[_Certificate, ...]:
    from cryptography import x509  # slow to import
    from cryptography.hazmat.primitives.serialization import Encoding

    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    if re.search(r"BEGIN [A-Z ]*PRIVATE KEY", text):
        raise Invalid("it holds a private key, which must not reach the nodes", "Keep only the certificates in it")
    # Each by itself: the library would skip one that is cut short.
    blocks = re.findall(r"-----BEGIN CERTIFICATE-----([^-]*)(-----END CERTIFICATE-----)?", text)
    try:
        with warnings.catch_warnings(action="ignore"):
            found = [
                x509.load_pem_x509_certificate("\n".join(["-----BEGIN CERTIFICATE-----", *body.split(), end]).encode())
                for body, end in blocks
            ] or [x509.load_der_x509_certificate(content)]
            return tuple(
                _Certificate(
                    each.public_bytes(Encoding.PEM).decode(), each.subject.rfc4514_string(), each.not_valid_after_utc
                )
                for each in found
            )
    except (ValueError, x509.InvalidVersion):
        reason = "a certificate in it is damaged" if blocks else "it holds no certificate"
        raise Invalid(reason, "Export the CA again, as PEM: it starts with BEGIN CERTIFICATE") from None
