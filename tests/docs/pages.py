"""The code in the docs' pages."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page):
    """The language and text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(text):
    """The words after `skysift` in each line that starts with it."""
    lines = re.findall(r"^(?:\$ )?skysift (.*)", text.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]
