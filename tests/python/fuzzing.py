"""Seeded damage to files, with their checksums made right so that it reaches the readers."""

import io
import json
import struct
import zipfile
import zlib

ODD_VALUES = [None, True, -1, 0, 1, 2, 13, 2**31, 2**63 - 1, -(2**63), 1e300, 0.5, "", "x", [], {}]


def rezip(content, edit, compression=zipfile.ZIP_STORED):
    """Passes each record through edit(name, bytes), which gives None to drop it."""
    result = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(result, "w", compression) as new,
    ):
        for name in old.namelist():
            if (record := edit(name, old.read(name))) is not None:
                new.writestr(name, record)
    return result.getvalue()


def damage_bytes(content, random):
    position = random.randrange(len(content) + 1)
    before, after = content[:position], content[position:]
    noise = random.randbytes(random.choice([1, 1, 4, 8]))
    return random.choice([before, before + noise + after, before + noise + after[len(noise) :]])


def damage_json(text, random):
    def places(node):
        keys = node if isinstance(node, dict) else range(len(node) if isinstance(node, list) else 0)
        for key in keys:
            yield node, key
            if key != "metadata":  # a graph's notes, which nothing reads
                yield from places(node[key])

    root = json.loads(text)
    found = list(places(root))
    for node, key in random.sample(found, min(len(found), random.choice([1, 1, 2]))):
        other, other_key = random.choice(found)
        if random.random() < 0.2 and isinstance(node, dict):
            node.pop(key)
        elif random.random() < 0.3 and (isinstance(other, list) or other_key in other):
            node[key] = json.loads(json.dumps(other[other_key]))
        else:
            node[key] = random.choice(ODD_VALUES)
    return json.dumps(root).encode()


def damage_archive(content, random):
    if random.random() < 0.15:
        return damage_bytes(content, random)
    names = zipfile.ZipFile(io.BytesIO(content)).namelist()
    chosen = random.choices(names, [1 + 30 * name.endswith(".json") for name in names])[0]

    def edit(name, record):
        if name != chosen:
            return record
        if name.endswith(".json") and random.random() < 0.9:
            return damage_json(record, random)
        return random.choice([None, damage_bytes(record, random)])

    return rezip(content, edit)


def damage_safetensors(content, random):
    (length,) = struct.unpack_from("<Q", content)
    header, data = content[8 : 8 + length], bytearray(content[8 + length : -4])
    how = random.random()
    if how < 0.1:
        return damage_bytes(content, random)
    if how < 0.2:
        header = damage_bytes(header, random)
    elif how < 0.5:
        header = damage_json(header, random)
    else:
        items = [item for name, item in json.loads(header).items() if "dtype" in item]
        begin, end = random.choice(items[:-1])["data_offsets"]
        old = bytes(data[begin:end])
        is_json = old.startswith(b"[{")
        new = damage_json(old, random).replace(b" ", b"") if is_json else random.randbytes(len(old))
        data[begin:end] = new[: len(old)].ljust(len(old))
    damaged = struct.pack("<Q", len(header)) + header + data
    return damaged + struct.pack("<I", zlib.crc32(damaged))
