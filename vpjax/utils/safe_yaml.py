"""Parses untrusted YAML into JSON's types, in time and memory that a limit on its size bounds."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from vpjax.errors import UsageError

MAX_SIZE = 256 * 1024  # bytes of a file, and characters of a document after its aliases are expanded
MAX_DEPTH = 32
_MAX_INTEGER = 2**64
_STANDARD_TAG_PREFIX = "tag:yaml.org,2002:"


def read_limited(path: Path) -> bytes:
    """Reads enough of the file at `path` to parse it, or to tell that it exceeds `MAX_SIZE`."""
    with path.open("rb") as file:
        return file.read(MAX_SIZE + 1)


def load_document(text: str | bytes, origin: str, tags: Mapping[str, Callable[[str], Any]]) -> Any:
    """Parses one document. A scalar that looks like a date stays a string.

    Args:
        text: The document. Bytes are UTF-8, or UTF-16 with a byte order mark.
        origin: Where the document came from, for error messages.
        tags: For each custom tag, such as `!weights`, a function from the tagged scalar to its value.

    Raises:
        UsageError: The document is malformed, repeats a key, or exceeds `MAX_SIZE` or `MAX_DEPTH`.
    """
    with _open_loader(text, origin) as loader:
        loader.custom_tags = tags
        return loader.get_single_data()


def compose_document(text: str | bytes, origin: str) -> yaml.Node | None:
    """Like `load_document`, but returns the syntax tree, so that no tag is interpreted. None if `text` is empty."""
    with _open_loader(text, origin) as loader:
        return loader.get_single_node()


@dataclasses.dataclass(frozen=True)
class _Extent:
    """A node's size in characters, and its nesting depth, with aliases expanded."""

    size: int
    depth: int


class _BoundedLoader(yaml.SafeLoader):
    """Measures each node as it is parsed. A few hundred bytes of nested aliases can expand to gigabytes."""

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self.custom_tags: Mapping[str, Callable[[str], Any]] = {}
        self._open_node_count = 0
        self._extents: dict[yaml.Node, _Extent] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        is_alias = self.check_event(yaml.AliasEvent)
        self._open_node_count += 1
        if self._open_node_count > MAX_DEPTH:
            raise _make_error(f"it is nested more than {MAX_DEPTH} levels deep", self.peek_event().start_mark)
        node: Any = super().compose_node(parent, index)
        self._open_node_count -= 1
        if not is_alias:
            self._extents[node] = self._measure_node(node)
        elif node not in self._extents:
            raise _make_error("an alias refers to the value that contains it", node.start_mark)
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        tag = node.tag.removeprefix(_STANDARD_TAG_PREFIX)
        if isinstance(node, yaml.ScalarNode):
            return self._construct_scalar_value(node, tag)
        if tag not in ("map", "seq"):
            raise _make_error(f"the tag {tag} is not supported on a list or mapping", node.start_mark)
        return super().construct_object(node, deep)

    def _construct_scalar_value(self, node: yaml.ScalarNode, tag: str) -> Any:
        if tag in self.custom_tags:
            return self.custom_tags[tag](node.value)
        if tag in ("str", "timestamp"):
            return node.value
        if tag not in ("bool", "float", "int", "null"):
            raise _make_error(f"the tag {tag} is not supported", node.start_mark)
        with contextlib.suppress(LookupError, OverflowError, ValueError):
            value = super().construct_object(node)
            if tag != "int" or abs(value) < _MAX_INTEGER:
                return value
        raise _make_error(f"{node.value[:40]!r} is not a valid {tag}, or is out of range", node.start_mark)

    def _measure_node(self, node: yaml.Node) -> _Extent:
        if isinstance(node, yaml.ScalarNode):
            return _Extent(size=len(node.value) + 1, depth=1)
        children = node.value
        if isinstance(node, yaml.MappingNode):
            _check_unique_keys(node)
            children = [child for key_and_value in node.value for child in key_and_value]
        size = 1 + sum(self._extents[child].size for child in children)
        depth = 1 + max((self._extents[child].depth for child in children), default=0)
        if size > MAX_SIZE:
            raise _make_error(f"its aliases expand to more than {MAX_SIZE // 1024} KiB", node.start_mark)
        if depth > MAX_DEPTH:
            raise _make_error(f"it is nested more than {MAX_DEPTH} levels deep", node.start_mark)
        return _Extent(size, depth)


@contextlib.contextmanager
def _open_loader(text: str | bytes, origin: str) -> Iterator[_BoundedLoader]:
    if len(text) > MAX_SIZE:
        raise UsageError(f"{origin} is larger than {MAX_SIZE // 1024} KiB, the limit for YAML.")
    try:
        yield _BoundedLoader(text)
    except UsageError:
        raise
    except yaml.MarkedYAMLError as error:
        cause = ", ".join(filter(None, [error.context, error.problem]))
        line = f" (line {error.problem_mark.line + 1})" if error.problem_mark else ""
        raise UsageError(f"{origin} is not valid YAML: {cause}{line}.") from None
    except (yaml.YAMLError, OverflowError, ValueError) as error:  # the last two come from escapes such as "\UFFFFFFFF"
        raise UsageError(f"{origin} is not valid YAML: {str(error).splitlines()[0]}.") from None


def _check_unique_keys(node: yaml.MappingNode) -> None:
    """PyYAML would keep the last value, and drop a whole earlier section without a message."""
    keys = set()
    for key_node, _ in node.value:
        if isinstance(key_node, yaml.ScalarNode):
            if key_node.value in keys:
                raise _make_error(f"the key {key_node.value!r} appears twice", key_node.start_mark)
            keys.add(key_node.value)


def _make_error(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
