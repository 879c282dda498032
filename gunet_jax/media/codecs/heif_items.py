"""The items of a HEIF file (ISO/IEC 23008-12), of which HEIC and AVIF are kinds.

The decoders' bindings show neither gain maps nor AVIF's colour, and write no metadata to AVIF.
"""

import dataclasses
import struct
from collections.abc import Iterator, Mapping

from gunet_jax.errors import InputError

_DAMAGED = "is truncated or damaged: the HEIF boxes end too early"
_ESSENTIAL = (b"av1C", b"hvcC", b"irot", b"imir", b"clap", b"lsel", b"a1op")


@dataclasses.dataclass
class Item:
    kind: bytes
    """Such as "av01", "hvc1", "grid", "tmap", "Exif" or "mime"."""
    extents: list[bytes | memoryview] = dataclasses.field(default_factory=list)
    properties: list[tuple[bytes, bytes]] = dataclasses.field(default_factory=list)
    references: dict[bytes, list[int]] = dataclasses.field(default_factory=dict)
    hidden: bool = False
    content_type: bytes = b""
    truncated: bool = False

    @property
    def data(self) -> bytes:
        return b"".join(self.extents)

    def find(self, kind: bytes, *prefixes: bytes) -> bytes:
        """The first property of a kind that begins in one of the given ways, if any."""
        found = (x for name, x in self.properties if name == kind and x.startswith(prefixes or b""))
        return next(found, b"")


class _Reader:
    def __init__(self, data: bytes | memoryview) -> None:
        self.rest = memoryview(data)

    def take(self, size: int) -> memoryview:
        if not 0 <= size <= len(self.rest):
            raise InputError(_DAMAGED)
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size))

    def version_and_flags(self) -> tuple[int, int]:
        return self.number(1), self.number(3)

    def boxes(self) -> Iterator[tuple[bytes, "_Reader"]]:
        """The last box may be cut short, or be something else that a phone has appended."""
        while len(self.rest) >= 8:
            size, kind = self.number(4), bytes(self.take(4))
            size = self.number(8) - 16 if size == 1 else size - 8
            yield kind, _Reader(self.take(size if 0 <= size < len(self.rest) else len(self.rest)))


def _read_entries(box: _Reader) -> dict[int, Item]:
    box.take(4 if box.version_and_flags()[0] else 2)
    items = {}
    for _, entry in box.boxes():
        version, flags = entry.version_and_flags()
        number, _ = entry.number(4 if version > 2 else 2), entry.take(2)
        kind, names = bytes(entry.take(4)), [*bytes(entry.rest).split(b"\0"), b""]
        items[number] = Item(kind, hidden=bool(flags & 1), content_type=names[1])
    return items


def _read_locations(box: _Reader, items: Mapping[int, Item], sources: list[memoryview]) -> None:
    version, _ = box.version_and_flags()
    offset_size, length_size, base_size, index_size = (int(x, 16) for x in box.take(2).hex())
    wide, room = 4 if version > 1 else 2, 2 * len(sources[0])
    for _ in range(box.number(wide)):
        item = items.get(box.number(wide), Item(b""))
        source = sources[min(box.number(2 if version else 0) & 15, 1)]
        _, base = box.take(2), box.number(base_size)
        for _ in range(box.number(2)):
            box.take(index_size if version else 0)
            start, length = base + box.number(offset_size), box.number(length_size)
            item.extents.append(source[start : start + length if length else None])
            item.truncated |= start + length > len(source)
            if (room := room - len(item.extents[-1]) - 1) < 0:
                raise InputError("is damaged: its items are longer than the file")


def _read_properties(box: _Reader, items: Mapping[int, Item]) -> None:
    listed: list[tuple[bytes, bytes]] = []
    for kind, inner in box.boxes():
        if kind == b"ipco":
            listed = [(name, bytes(value.rest)) for name, value in inner.boxes()]
        elif kind == b"ipma":
            version, flags = inner.version_and_flags()
            for _ in range(inner.number(4)):
                item = items.get(inner.number(4 if version else 2), Item(b""))
                for _ in range(inner.number(1)):
                    index = inner.number(2) & 0x7FFF if flags & 1 else inner.number(1) & 0x7F
                    item.properties += listed[index - 1 : index] if index else []


def _read_references(box: _Reader, items: Mapping[int, Item]) -> None:
    wide = 4 if box.version_and_flags()[0] else 2
    for kind, inner in box.boxes():
        item = items.get(inner.number(wide), Item(b""))
        targets = [inner.number(wide) for _ in range(inner.number(2))]
        item.references.setdefault(kind, []).extend(x for x in targets if x in items)


def read_items(data: bytes) -> tuple[int, dict[int, Item], bool]:
    """The primary item's number, all items by theirs, and whether there is a sequence too."""
    top = dict(reversed(list(_Reader(data).boxes())))
    boxes = {}
    if b"meta" in top:
        top[b"meta"].version_and_flags()
        boxes = dict(top[b"meta"].boxes())
    if not boxes.keys() >= {b"pitm", b"iinf", b"iloc", b"iprp"}:
        raise InputError("is a video, not a photo" if b"moov" in top else _DAMAGED)
    items = _read_entries(boxes[b"iinf"])
    _read_locations(
        boxes[b"iloc"], items, [memoryview(data), boxes.get(b"idat", _Reader(b"")).rest]
    )
    _read_properties(boxes[b"iprp"], items)
    if b"iref" in boxes:
        _read_references(boxes[b"iref"], items)
    primary = boxes[b"pitm"].number(4 if boxes[b"pitm"].version_and_flags()[0] else 2)
    if primary not in items:
        raise InputError("is damaged: its main picture is missing")
    return primary, items, b"moov" in top


def _box(kind: bytes, *parts: bytes) -> bytes:
    return struct.pack(">I", 8 + sum(map(len, parts))) + kind + b"".join(parts)


def _meta(items: Mapping[int, Item], offset: int) -> bytes:
    numbers = {old: new for new, old in enumerate(items, 1)}
    listed = list(dict.fromkeys(found for item in items.values() for found in item.properties))
    locations, entries, references, associations = [], [], [], []
    for number, item in enumerate(items.values(), 1):
        length = sum(map(len, item.extents))
        locations.append(struct.pack(">HHHII", number, 0, 1, offset, length))
        offset += length
        names = b"\0" + (item.content_type + b"\0" if item.kind == b"mime" else b"")
        entry = struct.pack(">BxxBHH4s", 2, item.hidden, number, 0, item.kind)
        entries.append(_box(b"infe", entry, names))
        for kind, targets in item.references.items():
            if kept := [numbers[target] for target in targets if target in numbers]:
                references.append(
                    _box(kind, struct.pack(f">{len(kept) + 2}H", number, len(kept), *kept))
                )
        if indices := [
            listed.index(x) + 1 + 0x8000 * (x[0] in _ESSENTIAL) for x in item.properties
        ]:
            associations.append(struct.pack(f">HB{len(indices)}H", number, len(indices), *indices))
    return _box(
        b"meta",
        bytes(4),
        _box(b"hdlr", bytes(8), b"pict", bytes(13)),
        _box(b"pitm", struct.pack(">IH", 0, 1)),
        _box(b"iloc", struct.pack(">IBxH", 0, 0x44, len(items)), *locations),
        _box(b"iinf", struct.pack(">IH", 0, len(items)), *entries),
        _box(b"iref", bytes(4), *references) if references else b"",
        _box(
            b"iprp",
            _box(b"ipco", *(_box(*found) for found in listed)),
            _box(b"ipma", struct.pack(">II", 1, len(associations)), *associations),
        ),
    )


def encode_items(brand: bytes, items: Mapping[int, Item]) -> list[bytes | memoryview]:
    """A file whose primary item is the first. References to items that are absent are dropped."""
    start = _box(b"ftyp", brand, bytes(4), brand, b"mif1miaf")
    extents = [extent for item in items.values() for extent in item.extents]
    media = struct.pack(">I4s", 8 + sum(map(len, extents)), b"mdat")
    return [start, _meta(items, len(start + _meta(items, 0) + media)), media, *extents]
