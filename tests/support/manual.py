"""The manual's pages and their blocks of code."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def all_blocks(page):
    """The language and the code of each block. `page` is relative to the checkout, or absolute."""
    return FENCE.findall((ROOT / page).read_text())


def blocks(page, language):
    return [code for found, code in all_blocks(page) if found == language]


def needs_frameworks(program):
    return bool(re.search(r"^(import|from) (torch|jax)\b", program, re.MULTILINE))


def python_programs(pages):
    """Each block of Python in `pages`, by a name such as "python.md-2"."""
    return {
        f"{page.name}-{number}": program
        for page in pages
        for number, program in enumerate(blocks(page, "python"), 1)
    }


def shows(page, output):
    """Whether `output` has each line of the page's sample output, with any numbers in it."""
    [sample] = blocks(page, "text")
    patterns = [
        re.sub(r"\d+", r"\\d+", re.escape(line)).replace(re.escape("..."), ".*")
        for line in sample.splitlines()
    ]
    return all(re.search(pattern, output) for pattern in patterns)
