"""MkDocs hooks that build the site from pages written for GitHub.

The site mirrors the repository's layout, so relative links between pages work unchanged in both. A link to any other
file or directory of the repository leads to a generated page under `source/`. A link to a missing path is left as it
is, and fails the strict build.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).parents[1]
_ROOT_PAGES = ("README.md", "CONTRIBUTING.md", "CHANGELOG.md")
_ASSET_SUFFIXES = (".css", ".png", ".svg")
_RELATIVE_LINK_PATH = re.compile(r"(?<=\]\()[\w./-]+(?=[)#])")
# In a table, GitHub needs a pipe escaped even inside a code span, where Python-Markdown would print the backslash.
_CODE_SPAN = re.compile(r"`[^`\n]+`")
# GitHub would print a mkdocstrings directive, so docs/reference/api.md holds each in a comment.
_COMMENTED_DIRECTIVE = re.compile(r"^<!-- (::: \S+) -->$", re.MULTILINE)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Replaces the files of `docs_dir` by the repository's pages and assets, and the sources that the pages link to."""
    site_files = {file.src_uri: file for file in files if file.src_dir != config.docs_dir}  # the theme's assets
    for path in [*(_ROOT / name for name in _ROOT_PAGES), *sorted((_ROOT / "docs").rglob("*"))]:
        uri = path.relative_to(_ROOT).as_posix()
        if path.suffix in _ASSET_SUFFIXES:
            site_files[uri] = File.generated(config, uri, abs_src_path=str(path))
        elif path.suffix == ".md":
            markdown = _COMMENTED_DIRECTIVE.sub(r"\1", path.read_text("utf-8"))
            markdown = _CODE_SPAN.sub(lambda match: match[0].replace(r"\|", "|"), markdown)
            _add_page(uri, markdown, path.parent, site_files, config)
    return Files(site_files.values())


def _add_page(uri: str, markdown: str, link_base: Path, site_files: dict[str, File], config: MkDocsConfig) -> None:
    """Adds to `site_files` the page `uri`, whose links are relative to `link_base`, and a page for each source."""

    def resolve_link(match: re.Match[str]) -> str:
        target = Path(posixpath.normpath(link_base / match[0]))
        if not (target.exists() and target.is_relative_to(_ROOT)):
            return match[0]
        target_uri = target.relative_to(_ROOT).as_posix()
        is_on_site = target_uri in _ROOT_PAGES or (
            target_uri.startswith("docs/") and target.suffix in (".md", *_ASSET_SUFFIXES)
        )
        if not is_on_site:
            target_uri = _add_source(target, site_files, config)
        return posixpath.relpath(target_uri, posixpath.dirname(uri) or ".")

    site_files[uri] = File.generated(config, uri, content="")  # ends the recursion if a linked page links back
    site_files[uri].content_string = _RELATIVE_LINK_PATH.sub(resolve_link, markdown)


def _add_source(path: Path, site_files: dict[str, File], config: MkDocsConfig) -> str:
    """Adds to `site_files` a page that shows the file or lists the directory at `path`, and returns its URI."""
    name = path.relative_to(_ROOT).as_posix()
    uri = f"source/{name.replace('/.', '/').removeprefix('.')}.md"  # web servers hide names that start with a dot
    if uri in site_files:
        return uri
    header = f"---\nsearch: {{exclude: true}}\n---\n# `{name}`\n\n"
    if path.is_dir():
        links = [f"- [`{entry.name}`]({entry.name})" for entry in sorted(path.glob("[!._]*"))]
        _add_page(uri, header + "\n".join(links), path, site_files, config)
    elif path.suffix == ".md":
        _add_page(uri, path.read_text("utf-8"), path.parent, site_files, config)
    elif path.suffix in (".flac", ".safetensors", ".gz"):
        uri = uri.removesuffix(".md")
        site_files[uri] = File.generated(config, uri, abs_src_path=str(path))
    else:
        code_block = f"``````{path.suffix.removeprefix('.')}\n{path.read_text('utf-8')}\n``````\n"
        site_files[uri] = File.generated(config, uri, content=header + code_block)
    return uri
