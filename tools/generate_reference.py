"""Writes the pages in docs/reference from the code. With `--check`, only reports the pages that are out of date."""

import argparse
import sys
from pathlib import Path

from reference_pages import api, commands, configs

_REFERENCE_DIRECTORY = Path(__file__).parents[1] / "docs" / "reference"
_HEADER = "<!-- Generated from the code by `make docs`. Edits here are overwritten. -->"
_PAGES = {"api.md": api, "commands.md": commands, "configs.md": configs}


def main() -> None:
    """Writes or checks each page, as `sys.argv` says."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="Exit with an error if a page differs from the code.")
    arguments = parser.parse_args()

    outdated_names = []
    for name, module in _PAGES.items():
        path = _REFERENCE_DIRECTORY / name
        content = "\n\n".join([*module.format_blocks(), _HEADER]) + "\n"
        if not arguments.check:
            path.write_text(content, "utf-8")
        elif path.read_text("utf-8") != content:
            outdated_names.append(name)
    if outdated_names:
        sys.exit(f"docs/reference is out of date: {', '.join(outdated_names)}. Run `make docs`, and commit the result.")


if __name__ == "__main__":
    main()
