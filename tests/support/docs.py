"""The examples in the docs, so that they are tested as they are written."""

import re
import textwrap

from support.sites import ROOT


def code_blocks(page, language):
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    return [textwrap.dedent(block) for block in found]
