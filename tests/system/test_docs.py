"""Links in the Markdown files lead somewhere, and every page of the manual can be found."""

import posixpath
import re
import subprocess
from collections import Counter
from urllib.parse import unquote

import pytest
from harness.exporter import REPOSITORY

FENCED_CODE = re.compile(r"(?ms)^ *(`{3,}|~{3,}).*?^ *\1 *$")
COMMENT = re.compile(r"(?s)<!--.*?-->")
CODE_SPAN = re.compile(r"(`+)(?:(?!\n\n).)+?\1", re.DOTALL)
LINKS = (
    re.compile(r"\]\(\s*<?([^\s)>]+)"),
    re.compile(r"(?m)^ *\[[^\]^]+\]: +<?([^\s>]+)"),
    re.compile(r'<(?:a|img|source)\b[^>]*?\b(?:href|src|srcset)="([^"]+)"'),
)
# Rustdoc's links, such as `crate::Budget`, look like URLs too. `cargo doc` checks those.
URL = re.compile(r"[A-Za-z][\w+.-]*:|//")
# Only bare and relative paths count, since a URL may be that of another project's docs.
MENTION = re.compile(r"(?:(?<![\w/.-])|(?<=\./))(docs/[\w-]+\.md)(?:#([\w-]+))?")


def tracked(*pathspecs):
    command = ["git", "ls-files", "-z", "--", *pathspecs]
    return subprocess.check_output(command, cwd=REPOSITORY, text=True).split("\0")[:-1]


def read(path):
    return (REPOSITORY / path).read_text(errors="replace")


def prose(markdown):
    return COMMENT.sub("", FENCED_CODE.sub("", markdown))


def anchors(markdown):
    """GitHub lowers a heading, drops punctuation, turns spaces to hyphens and numbers repeats."""
    text = prose(markdown)
    found, uses = set(re.findall(r'<a\b[^>]*?\b(?:id|name)="([^"]+)"', text)), Counter()
    for heading in re.findall(r"(?m)^#{1,6} +(.*?)(?: +#+)? *$", text):
        words = re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", heading)
        slug = re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-")
        found.add(f"{slug}-{uses[slug]}" if uses[slug] else slug)
        uses[slug] += 1
    return found


def links(page, markdown):
    """Each relative link, as a path from the top of the repository and an anchor."""
    text = CODE_SPAN.sub("", prose(markdown))
    for link in (link for pattern in LINKS for link in pattern.findall(text)):
        if not URL.match(link):
            path, _, anchor = map(unquote, link.partition("#"))
            joined = posixpath.join(posixpath.dirname(page), path) if path else page
            yield posixpath.normpath(joined).lstrip("/"), anchor


def faults(source, references, files, read=read):
    for path, anchor in references:
        if path not in files:
            if path != "." and not any(file.startswith(f"{path}/") for file in files):
                yield f"{source}: {path} is not in the repository"
        elif anchor and path.endswith(".md") and anchor not in anchors(read(path)):
            yield f"{source}: {path} has no heading #{anchor}"


@pytest.fixture(scope="module")
def files():
    return set(tracked())


def test_every_link_resolves(files):
    found = {page: list(links(page, read(page))) for page in tracked("*.md")}
    assert found["README.md"]
    broken = [fault for page, them in found.items() for fault in faults(page, them, files)]
    assert not broken, "\n".join(broken)


def test_every_page_that_a_file_mentions_exists(files):
    # Captures are not ours, and this file names pages that do not exist.
    sources = tracked(":!tests/fixtures/*/*", ":!tests/system/test_docs.py")
    found = {source: sorted(set(MENTION.findall(read(source)))) for source in sources}
    assert any(found.values())
    broken = [fault for source, them in found.items() for fault in faults(source, them, files)]
    assert not broken, "\n".join(broken)


def test_the_readme_links_to_every_page():
    pages = set(tracked("docs/*.md"))
    assert pages
    unlinked = pages - {path for path, _ in links("README.md", read("README.md"))}
    assert not unlinked, f"README.md does not link to {', '.join(sorted(unlinked))}"


def test_anchors_follow_githubs_rule():
    page = (
        "# What's `--top` for?\n## Rust 1.85\n## [Linked](a.md) & more ##\n"
        '## memory_high\n## Rust 1.85\n```sh\n# a comment\n```\n<a id="Own"></a>\n'
    )
    expected = {"whats---top-for", "rust-185", "linked--more", "memory_high", "rust-185-1", "Own"}
    assert anchors(page) == expected


def test_only_broken_links_are_reported():
    pages = {
        "README.md": "# Top\n",
        "docs/a.md": (
            "# Here\n[ok](#here) [`ok`](../README.md#top) [ok](../docs) [ok](/README.md)\n"
            "[ok](https://example.org/x.md) [ok](crate::Budget) `[code](no.md)`\n"
            "```\n[code](no.md)\n```\n"
            "[two\nlines](gone.md) ![picture](gone.png) [a](#top) [b](../README.md#here)\n"
            '[name]: defined.md\n<img src="tag.svg">\n'
        ),
    }
    found = links("docs/a.md", pages["docs/a.md"])
    assert [fault.removeprefix("a: ") for fault in faults("a", found, pages, pages.get)] == [
        "docs/gone.md is not in the repository",
        "docs/gone.png is not in the repository",
        "docs/a.md has no heading #top",
        "README.md has no heading #here",
        "docs/defined.md is not in the repository",
        "docs/tag.svg is not in the repository",
    ]


def test_mentions_of_other_projects_pages_are_ignored():
    text = 'See docs/a.md#b, "../../docs/c.md" and https://example.org/docs/d.md.'
    assert MENTION.findall(text) == [("docs/a.md", "b"), ("docs/c.md", "")]
