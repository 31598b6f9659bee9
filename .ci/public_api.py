"""Compares each public crate's API with its `public-api.txt`. Run `cargo doc` first.

The listing comes from rustdoc's pages, since its JSON needs a nightly compiler.
"""

import argparse
import difflib
import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
CRATES = {"prodelta": "crates/prodelta", "prodelta_datafusion": "crates/datafusion"}

DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.S)
HEADER = re.compile(r'<h([34]) class="code-header">(.*?)</h\1>', re.S)
REEXPORT = re.compile(r"<code>(pub use .*?)</code>", re.S)
# These come and go with the compiler, and no program names them.
UNPROMISED = re.compile(r"impl(<.*>)? !?(Freeze|\w*UnwindSafe|UnsafeUnpin|StructuralPartialEq) ")


def text_of(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>|ⓘ", "", markup, flags=re.S)
    spaced = re.sub(r"</?div[^>]*>", " ", markup)
    words = " ".join(html.unescape(re.sub(r"<[^>]+>", "", spaced)).split())
    return words.replace("( ", "(").replace(", )", ")")


def lines_of(page: str) -> Iterator[str]:
    """An item's declaration, its own methods, and the traits that it implements."""
    page = page.partition('id="blanket-implementations"')[0]
    yield from map(text_of, DECLARATION.findall(page)[:1])
    is_inherent = False
    for level, markup in HEADER.findall(page):
        header = text_of(markup)
        if level == "3":
            is_inherent = " for " not in header
            if not is_inherent and not UNPROMISED.match(header):
                yield f"    {header}"
        elif is_inherent or header.startswith("type "):
            yield f"    {header}" if is_inherent else f"        {header}"


def listing(docs: Path) -> list[str]:
    index = (docs / "index.html").read_text(encoding="utf-8")
    lines = sorted(map(text_of, REEXPORT.findall(index)))
    every_item = (docs / "all.html").read_text(encoding="utf-8")
    pages = set(re.findall(r'href="([\w/]+\.\w+\.html)"', every_item))
    for page in sorted(pages, key=lambda page: page.split(".")[::-1]):
        lines += ["", *lines_of((docs / page).read_text(encoding="utf-8"))]
    return [f"{line}\n" for line in lines]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bless", action="store_true", help="rewrite the listings")
    bless, differences = parser.parse_args().bless, list[str]()
    for crate, folder in CRATES.items():
        path, current = ROOT / folder / "public-api.txt", listing(ROOT / "target" / "doc" / crate)
        if bless:
            path.write_text("".join(current), encoding="utf-8")
        stored = path.read_text(encoding="utf-8").splitlines(keepends=True)
        differences += difflib.unified_diff(stored, current, str(path), "the code")
    if differences:
        sys.exit("".join(differences) + "The API changed. If it only grew, run this with --bless.")


if __name__ == "__main__":
    main()
