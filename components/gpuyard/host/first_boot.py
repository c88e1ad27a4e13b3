"""A new machine, from before it exists until cloud-init has finished."""

from collections.abc import Mapping

from gpuyard.host.claim import read_claim
from gpuyard.host.shell import open_shell
from gpuyard.host.ssh import PINNED_NAME, NoLogin
from gpuyard.site import HostSsh
from gpuyard.waiting import Failure, Report, wait_for


def require_free_address(login: HostSsh, secrets: Mapping[str, str]) -> None:
    """A second holder of an address would cut the first one off. Only one that runs SSH is noticed."""
    try:
        with open_shell(login, secrets) as shell:
            claim = read_claim(shell)  # it is this very machine, about to be made again
        if claim and claim.joined:
            raise Failure(
                "[machine-is-a-node] the state does not have this node, but it has joined. Put its group back as it "
                "was, and run that first."
            )
    except NoLogin as failure:
        if PINNED_NAME in str(failure):
            raise Failure(
                f"[address-in-use] something else answers at {login.address}. Give the group other addresses, or "
                "switch that off. If it is a node of a stack that has lost its state, list it under hosts."
            ) from None


def await_first_boot(login: HostSsh, secrets: Mapping[str, str], seconds: int, report: Report) -> None:
    def obstacle() -> str | None:
        try:
            with open_shell(login, secrets) as shell:
                shell.require_root()
                last_words[:] = [status := shell.run("first_boot.sh")]
        except Failure as failure:
            last_words[:] = [str(failure)]
            return "it does not have our host key" if PINNED_NAME in str(failure) else "there is no login yet"
        if "status: error" in status:
            raise Failure(f"[cloud-init-failed] {status.strip()}\nMend the image; /var/log/cloud-init.log says more.")
        return None if "status: done" in status else "cloud-init has not finished"

    last_words: list[str] = []
    advice = (
        "[boot-failed] Look at its console. The image needs cloud-init, and the login one of authorizedKeys. "
        "If it is only slow, run again, or raise bootTimeout."
    )
    wait_for("its first boot", obstacle, seconds, report, lambda: "\n".join([*last_words, advice]))
