"""The files of a new project."""

from pathlib import Path

TEMPLATE = Path(__file__).with_name("template")
