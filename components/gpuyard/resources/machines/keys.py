"""Who may log in to a new machine."""

from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from pydantic import TypeAdapter

from gpuyard.site.machines import PublicKey


def public_half(key_file: str) -> str | None:
    """From the private key itself if it has no passphrase, since a .pub file beside it may be an older key's."""
    path = Path(key_file).expanduser()
    for load in (serialization.load_ssh_private_key, serialization.load_pem_private_key):
        with suppress(OSError, ValueError, TypeError, UnsupportedAlgorithm):
            key = load(path.read_bytes(), None).public_key()
            return key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()
    # OpenSSH also takes a public key for an IdentityFile, and asks the agent for the rest.
    for file in (path.with_name(f"{path.name}.pub"), path):
        with suppress(OSError, ValueError):
            return TypeAdapter[str](PublicKey).validate_python(file.read_text(encoding="utf-8-sig").strip())
    return None
