"""MkDocs hooks that bring the files beside docs/ into the site, so that the same links serve both."""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[1]
_BESIDE = ("CHANGELOG.md", "CONTRIBUTING.md")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name in _BESIDE:
        files.append(File.generated(config, name, abs_src_path=str(ROOT / name)))
    for example in sorted(ROOT.glob("examples/*.py")):
        text = f"# {example.name}\n\n```python\n{example.read_text(encoding='utf-8')}```\n"
        files.append(File.generated(config, f"examples/{example.stem}.md", content=text))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    in_site = posixpath.dirname(page.file.src_uri)
    in_repository = "" if page.file.src_uri in _BESIDE else posixpath.join("docs", in_site)

    def move(link: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(in_repository, link[1])).removeprefix("docs/")
        return "](" + posixpath.relpath(re.sub(r"\.py$", ".md", target), in_site or ".")

    return re.sub(r"\]\(((?!https?:)[^)#]+)", move, markdown)
