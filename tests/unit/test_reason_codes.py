from support.sites import ROOT
from support.surface import reason_codes


def test_every_reason_code_is_in_the_docs():
    codes, docs = reason_codes(), "\n".join(file.read_text() for file in ROOT.glob("docs/*.md"))
    assert {"smi-hung", "reboot-failed", "packages-failed"} < codes
    assert sorted(code for code in codes if f"`{code}`" not in docs) == []
