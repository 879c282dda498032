"""XMP packets. Names keep their prefixes, such as "rdf:Description", since viewers go by those."""

import contextlib
import re
from xml.etree.ElementTree import Element, SubElement, TreeBuilder, tostring
from xml.parsers import expat

_EMPTY = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    b'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"/></x:xmpmeta>'
)
_DEEPEST = 100
GAIN_MAP = "http://ns.adobe.com/hdr-gain-map/1.0/"
CONTAINER = "http://ns.google.com/photos/1.0/container/"
ITEM = CONTAINER + "item/"
# These describe the layout of the source file, and would mislead a reader of any other.
_STALE_NAMESPACES = (GAIN_MAP, CONTAINER, ITEM, "http://ns.apple.com/HDRGainMap/1.0/")
_STALE_NAMES = re.compile(
    r"(xmlns:)?hdrgm\b.*|tiff:Orientation|xmpNote:HasExtendedXMP"
    r"|\w*Camera:(MotionPhoto|MicroVideo)\w*"
)


def as_text(data: bytes) -> str:
    """Metadata is in UTF-8, or in Latin-1 if an old program wrote it."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")


def parse(packet: bytes) -> Element | None:
    """None if the packet is not XML. Whatever follows the root element is ignored."""
    builder, parser, roots = TreeBuilder(), expat.ParserCreate(), []
    depth = 0

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > _DEEPEST:
            raise expat.ExpatError
        builder.start(name, attributes)

    def end(name: str) -> None:
        nonlocal depth
        element = builder.end(name)
        if not (depth := depth - 1):
            roots.append(element)

    def refuse(*declaration: object) -> None:
        raise expat.ExpatError  # XMP has no document type, whose entities could fill the memory.

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = builder.data, refuse
    with contextlib.suppress(expat.ExpatError):
        parser.Parse(as_text(packet).replace("\0", "").lstrip(), True)
    return roots[0] if roots else None


def encode(root: Element) -> bytes:
    header = '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
    return f'{header}{tostring(root, encoding="unicode")}<?xpacket end="w"?>'.encode()


def document(packet: bytes = b"") -> tuple[Element, Element]:
    """The root of a packet in its standard form, and the element that lists its descriptions."""
    root, found = parse(_EMPTY), parse(packet)
    assert root is not None
    if found is not None and (given := next(found.iter("rdf:RDF"), None)) is not None:
        root[0] = given
        root.attrib |= {name: x for name, x in found.items() if name.startswith(("xmlns:", "x:"))}
    return root, root[0]


def describe(listing: Element, attributes: dict[str, str]) -> Element:
    """Adds a description, before all others."""
    listing.insert(0, Element("rdf:Description", {"rdf:about": "", **attributes}))
    return listing[0]


def add_sequence(parent: Element, name: str, length: int) -> list[Element]:
    sequence = SubElement(SubElement(parent, name), "rdf:Seq")
    return [SubElement(sequence, "rdf:li") for _ in range(length)]


def _prefixes(root: Element, namespaces: tuple[str, ...]) -> set[str]:
    return {
        name.removeprefix("xmlns:")
        for element in root.iter()
        for name, value in element.items()
        if name.startswith("xmlns:") and value in namespaces
    }


def properties(packet: bytes, namespace: str) -> dict[str, list[str]]:
    """The values of a namespace's properties, whether attributes, elements or lists."""
    root = document(packet)[0]
    found: dict[str, list[str]] = {}
    for element in root.iter():
        found |= {name: [value] for name, value in element.items()}
        found[element.tag] = [leaf.text or "" for leaf in element.iter() if not len(leaf)]
    prefixes = _prefixes(root, (namespace,))
    return {k.partition(":")[2]: v for k, v in found.items() if k.partition(":")[0] in prefixes}


def for_result(packet: bytes) -> bytes:
    """Removes what is true only of the source file. A packet that is not XML stays as it is."""
    if (root := parse(packet)) is None:
        return packet
    prefixes = _prefixes(root, _STALE_NAMESPACES)

    def is_stale(name: str) -> bool:
        prefix = name.removeprefix("xmlns:").partition(":")[0]
        return prefix in prefixes or bool(_STALE_NAMES.fullmatch(name))

    for element in list(root.iter()):
        element.attrib = {name: value for name, value in element.items() if not is_stale(name)}
        element[:] = [child for child in element if not is_stale(child.tag)]
    return encode(root)


def merged(packet: bytes, extension: bytes) -> bytes:
    root, listing = document(packet)
    other, more = document(extension)
    listing.attrib = {k: v for k, v in other.items() if k.startswith("xmlns:")} | listing.attrib
    listing.attrib = more.attrib | listing.attrib
    listing.extend(more)
    return encode(root)


def split(packet: bytes, size: int) -> tuple[Element, bytes]:
    """Moves the longest properties to a second packet, until the first is within `size`."""
    (root, listing), (other, more) = document(packet), document(packet)
    sizes: list[tuple[int, Element, Element, str | Element]] = []
    for own, copy in zip(listing, more, strict=True):
        names = [name for name in own.attrib if not name.startswith(("xml", "rdf:"))]
        sizes += [
            (len(tostring(Element(n, a=own.attrib[n]), "utf-8")), own, copy, n) for n in names
        ]
        sizes += [(len(tostring(child, "utf-8")), own, copy, child) for child in own]
        copy[:], copy.attrib = [], {k: v for k, v in copy.items() if k not in names}
    excess = len(encode(root)) - size
    for length, own, copy, field in sorted(sizes, key=lambda found: -found[0]):
        if excess <= 0:
            break
        if isinstance(field, str):
            copy.set(field, own.attrib.pop(field))
        else:
            own.remove(field)
            copy.append(field)
        excess -= length - len("< a />")
    return root, tostring(other, "utf-8")
