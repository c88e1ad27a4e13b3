"""A user at a terminal."""

import contextlib
import os
import pty
import select
import subprocess
import termios


def typed(lab, script, answers):
    """Runs it in the lab with no Pulumi login. `answers` are pairs of a prompt and a reply, in their order."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (50, 200))
    env = {key: value for key, value in lab.environment.items() if not key.startswith(("PULUMI_BACK", "PULUMI_CONF"))}
    command = lab.entered(["setsid", "--ctty", "--wait", "bash", "-ec", script])
    said, answered, waiting = b"", 0, list(answers)
    with subprocess.Popen(command, env=env | {"TERM": "xterm"}, stdin=theirs, stdout=theirs, stderr=theirs) as shell:
        os.close(theirs)
        with contextlib.suppress(OSError):  # the terminal has closed
            while select.select([ours], [], [], lab.patience)[0]:
                said += os.read(ours, 65536)
                if waiting and waiting[0][0].encode() in said[answered:]:
                    os.write(ours, waiting.pop(0)[1].encode())
                    answered = len(said)
        os.close(ours)
    text = said.decode(errors="replace")
    assert (shell.returncode, waiting) == (0, []), text[-6000:]
    return text
