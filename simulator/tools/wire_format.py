"""The protobuf field numbers of the built-in kinds, from the descriptors inside kube-apiserver."""

import re
import zlib
from collections import defaultdict
from pathlib import Path

from control_plane import Json

Message = dict[int, list[Json]]  # field number -> its values

GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\xff"
SCALARS = {1: "double", 3: "int", 5: "int", 8: "bool", 9: "string", 12: "bytes"}
REPEATED = 3


def varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def parse(data: bytes) -> Message:
    """Descriptors hold only integers and byte strings."""
    fields: Message = defaultdict(list)
    at = 0
    while at < len(data):
        key, at = varint(data, at)
        number, at = varint(data, at)
        if key & 7 == 2:
            fields[key >> 3].append(data[at:at + number])
            at += number
        else:
            fields[key >> 3].append(number)
    return fields


def descriptors(program: Path) -> dict[str, Message]:
    """Every message of Kubernetes by its full name, also the entries of maps."""
    binary = program.read_bytes()
    found: dict[str, Message] = {}

    def add(scope: str, messages: list[bytes]) -> None:
        for message in map(parse, messages):
            name = f"{scope}.{message[1][0].decode()}"
            found[name] = message
            add(name, message[3])

    for match in re.finditer(re.escape(GZIP_HEADER), binary):
        try:
            data = zlib.decompressobj(31).decompress(binary[match.start():match.start() + 2**20])
        except zlib.error:
            continue
        if re.match(rb"\n.k8s\.io/.*?generated\.proto", data, re.DOTALL):
            file = parse(data)
            add(file[2][0].decode(), file[4])
    return found


def published_name(name: str) -> str:
    return "io.k8s." + name.removeprefix(".").removeprefix("k8s.io.").replace("_", "-")


def squashed(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower().replace("x-kubernetes-", "xkubernetes"))


def messages(program: Path, published: Json) -> Json:
    """For each type, a field's number -> [its name in JSON, its type, "list" or "map" or "one"].

    A struct that Go embeds has no name in JSON.
    """
    found = descriptors(program)
    by_published = {published_name(name): message for name, message in found.items()}
    table: Json = {}

    def type_of(field: Message) -> str:
        return published_name(field[6][0].decode()) if field[6] else SCALARS[field[5][0]]

    def add(name: str, properties: Json) -> None:
        if name in table or name not in by_published:
            return
        table[name] = {}
        spellings = {squashed(it): it for it in properties}
        for field in map(parse, by_published[name][2]):
            own, kind = field[1][0].decode(), type_of(field)
            count = "list" if field[4] == [REPEATED] else "one"
            if count == "list" and kind.startswith(name + "."):
                kind, count = type_of(parse(by_published[kind][2][1])), "map"
            spelling = spellings.get(squashed(own), "" if properties else own)
            if not spelling and (count != "one" or kind in SCALARS.values()):
                raise LookupError(f"{name}.{own} has no name in JSON")
            table[name][field[3][0]] = [spelling, kind, count]
            add(kind, published.get(kind, {}).get("properties", {} if spelling else properties))

    for name, schema in published.items():
        if "x-kubernetes-group-version-kind" in schema and not name.endswith("List"):
            add(name, schema.get("properties", {}))
    return table
