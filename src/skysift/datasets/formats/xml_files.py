"""XML label files, parsed without entities and with line numbers for messages."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from skysift.datasets.reading import number
from skysift.errors import SkysiftError
from skysift.files import read_bytes


@dataclass(frozen=True)
class Document:
    path: Path
    root: Element
    lines: dict[Element, int]

    def fault(self, element: Element, expected: str) -> SkysiftError:
        return SkysiftError(f"{self.path}, line {self.lines[element]}: expected {expected}")

    def numbers(self, parent: Element, *tags: str) -> list[float]:
        """The numbers in these children of `parent`."""
        values = []
        for tag in tags:
            if (child := parent.find(tag)) is None:
                raise self.fault(parent, f"<{tag}> in <{parent.tag}>")
            values.append(number(child.text))
            if math.isnan(values[-1]):
                raise self.fault(child, f"a number in <{tag}>, but found {(child.text or '').strip()[:40]!r}")
        return values

    def box(self, parent: Element, *tags: str) -> list[float]:
        """cx, cy, w, h and angle from the children with these tags."""
        box = self.numbers(parent, *tags)
        if min(box[2:4]) < 0 or abs(box[4]) > 2 * math.tau:
            raise self.fault(parent, f"sides of 0 or more and an angle in radians, but found {box[2:]}")
        return box

    def flag(self, parent: Element, tag: str) -> bool:
        return bool(parent.findtext(tag, "").strip()) and self.numbers(parent, tag) != [0]


def parse(path: Path, root_tag: str) -> Document:
    lines: dict[Element, int] = {}

    def element(tag: Any, attributes: Any) -> Element:
        made = Element(tag, attributes)
        lines[made] = parser.parser.CurrentLineNumber
        return made

    parser = DefusedXMLParser(target=TreeBuilder(element_factory=element))
    try:
        parser.feed(read_bytes(path))
        document = Document(path, parser.close(), lines)
    except DefusedXmlException as error:
        raise SkysiftError(f"{path} declares XML entities; the limit for a label file is none") from error
    except (ParseError, ValueError, LookupError) as error:
        raise SkysiftError(f"{path}: not valid XML ({error})") from error
    if document.root.tag != root_tag:
        raise document.fault(document.root, f"<{root_tag}>, but found <{document.root.tag}>")
    return document
