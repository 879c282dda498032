#!/usr/bin/env python3
"""Downloads training data. Run it again to resume. Needs only the standard library.

launch/download.py panoramas data/hdr    # Poly Haven's HDRIs, CC0
launch/download.py flowers data          # Oxford's, as data/flowers102 and data/flowers17
"""

import argparse
import hashlib
import http.client
import json
import re
import shutil
import sys
import tarfile
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

_POLY_HAVEN = "https://api.polyhaven.com"
_OXFORD = "https://www.robots.ox.ac.uk/~vgg/data/flowers"
# Oxford lists no checksums. These are torchvision's, which has none for Flowers-17.
_KNOWN_MD5 = {
    f"{_OXFORD}/102/102flowers.tgz": "52808999861908f626f3c1f4e79d11fa",
    f"{_OXFORD}/102/imagelabels.mat": "e0620be6f572b9609742df49c70aed4d",
}
_FAILURES = (OSError, ValueError, EOFError, http.client.HTTPException, tarfile.TarError)


def _open(url: str, **headers: str) -> Any:
    if not url.startswith(("https://", "http://")):
        raise ValueError(f"{url} is not a web address")
    # Poly Haven asks each program to name itself.
    request = urllib.request.Request(url, headers={"User-Agent": "gunet-jax", **headers})
    return urllib.request.urlopen(request, timeout=60)


def _json(url: str) -> Any:
    with _open(url) as reply:
        return json.load(reply)


def _matches(path: Path, md5: str | None) -> bool:
    with path.open("rb") as file:
        return md5 is None or hashlib.file_digest(file, "md5").hexdigest() == md5.lower()


def fetch(url: str, path: Path, md5: str | None) -> None:
    """`path` appears only when it is whole; until then its bytes wait in a hidden file."""
    if path.exists() and _matches(path, md5):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        reply = (
            _open(url, Range=f"bytes={partial.stat().st_size}-") if partial.exists() else _open(url)
        )
    except urllib.error.HTTPError as error:
        if error.code != http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            raise
        reply = _open(url)
    with (
        reply,
        partial.open("ab" if reply.status == http.HTTPStatus.PARTIAL_CONTENT else "wb") as file,
    ):
        shutil.copyfileobj(reply, file)
        if reply.length:
            raise OSError(f"the connection closed {reply.length} bytes early")
    if not _matches(partial, md5):
        partial.unlink()
        raise ValueError("the checksum does not match")
    partial.replace(path)


def _panorama(name: str, args: argparse.Namespace) -> None:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise ValueError("is not a safe file name")
    sizes = _json(f"{args.server or _POLY_HAVEN}/files/{name}").get("hdri", {})
    if not (file := sizes.get(args.resolution, {}).get("hdr")):
        raise ValueError(f"has no {args.resolution} .hdr file")
    fetch(file["url"], args.folder / f"{name}.hdr", file.get("md5"))


def _flowers(name: str, args: argparse.Namespace) -> None:
    folder = args.folder / f"flowers{name}"
    archive = f"{name}flowers.tgz"
    for file in (archive, "imagelabels.mat") if name == "102" else (archive,):
        url = f"{args.server or _OXFORD}/{name}/{file}"
        fetch(url, folder / file, _KNOWN_MD5.get(url))
    if not (folder / "jpg").exists():
        with tarfile.open(folder / archive) as tar:
            tar.extractall(folder / ".unpacking", filter="data")
        (folder / ".unpacking/jpg").replace(folder / "jpg")
        shutil.rmtree(folder / ".unpacking")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=("panoramas", "flowers"))
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--resolution", default="1k", help="of panoramas: 1k, 2k, 4k... (default: 1k)"
    )
    parser.add_argument("--limit", type=int, help="take only the first N panoramas")
    parser.add_argument("--server", help="a mirror's address, in place of the publisher's")
    args = parser.parse_args()
    download, names, status = _flowers, ["102", "17"], 0
    if args.what == "panoramas":
        listing = f"{args.server or _POLY_HAVEN}/assets?type=hdris"
        try:
            download, names = _panorama, sorted(_json(listing))[: args.limit]
        except _FAILURES as error:
            sys.exit(f"{listing}: {error}")
    for i, name in enumerate(names, 1):
        try:
            download(name, args)
            print(f"{i}/{len(names)} {name}")
        except _FAILURES as error:
            print(f"{name!r}: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
