"""Has Pulumi's plugins trust the site's CAs. Most have no setting for it, and a program cannot set their variables."""

import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from gpuyard.site.authorities import authorities


@contextmanager
def trusting(ca_files: Sequence[str]) -> Iterator[dict[str, str]]:
    """The variables for a process. Their file takes the place of the machine's own, so it has those CAs too."""
    if not (ours := authorities(ca_files)):
        yield {}
        return
    usual = ssl.get_default_verify_paths().cafile
    with NamedTemporaryFile(prefix="gpuyard-", suffix=".pem") as bundle:
        bundle.write(ours.encode() + (Path(usual).read_bytes() if usual else b""))
        bundle.flush()
        yield {"SSL_CERT_FILE": bundle.name}
