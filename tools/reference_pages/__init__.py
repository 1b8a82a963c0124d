"""One module for each page of docs/reference. Its `format_blocks()` yields the page as Markdown blocks."""
