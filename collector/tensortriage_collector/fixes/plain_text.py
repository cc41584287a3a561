"""A maintainer's Markdown as text for a console."""

from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

_CODE_INDENT = "    "


@lru_cache(maxsize=256)
def as_plain_text(markdown: str) -> str:
    """Lists keep their markers, a link shows its address, and a block of code is set in so that it can be copied."""
    return _text(SyntaxTreeNode(MarkdownIt("js-default").disable("image").parse(markdown)))


def _text(node: SyntaxTreeNode) -> str:
    parts = [_text(child) for child in node.children]
    match node.type:
        case "text" | "code_inline":
            return node.content
        case "softbreak" | "hardbreak":
            return "\n"
        case "fence" | "code_block":
            return "\n".join(_CODE_INDENT + line for line in node.content.splitlines())
        case "link":
            label, address = "".join(parts), str(node.attrs["href"])
            return label if node.markup == "autolink" or label == address else f"{label} ({address})"
        case "bullet_list":
            return "\n".join(_item("- ", part) for part in parts)
        case "ordered_list":
            return "\n".join(_item(f"{n}. ", part) for n, part in enumerate(parts, int(node.attrs.get("start", 1))))
        case "root" | "blockquote":
            return "\n\n".join(filter(None, parts))
        case "list_item" | "table" | "thead" | "tbody":
            return "\n".join(parts)
        case "tr":
            return " | ".join(parts)
        case _:
            return "".join(parts)


def _item(marker: str, text: str) -> str:
    return marker + text.replace("\n", "\n" + " " * len(marker))
