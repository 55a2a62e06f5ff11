"""Records in every legal encoding, and records with random damage."""

import struct

from tests.records import record

KINDS = {"b": 1, "f": 2, "i": 3}  # A feature list's name is the letter twice.
_DRAW = {
    "i": lambda rng: rng.choice([rng.randrange(300), rng.getrandbits(62), -1]),
    "f": lambda rng: rng.random(),
    "b": lambda rng: rng.randbytes(rng.randrange(5)),
}


def _values(rng, letter):
    return [_DRAW[letter](rng) for _ in range(rng.randrange(4))]


def sound_record(rng):
    return record(
        {name: _values(rng, name) for name in KINDS},
        {name * 2: [_values(rng, name) for _ in range(rng.randrange(3))] for name in KINDS},
    )


def varint(number, padding=0):
    number, data = number % 2**64, bytearray()
    while number >= 0x80 or (padding := padding - 1) >= 0:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*data, number])


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def irregular_record(rng):
    """Legal, but shuffled, repeated, split, unpacked, padded and strewn with unknown fields."""

    def now_and_then():
        return rng.random() < 0.06

    def nested(number, fields):
        if now_and_then():
            unknown = [
                b"\x78\x01",
                b"\x7b\x08\x01\x7c",
                b"\x7a\x01x",
                b"\x09" + bytes(8),
                b"\x10\0",
            ]
            fields = [*fields, rng.choice(unknown)]
        if now_and_then():
            fields = rng.sample(fields, len(fields))
        if fields and now_and_then():
            return nested(number, fields[:1]) + nested(number, fields[1:])
        content, tag = b"".join(fields), varint(number << 3 | 2, now_and_then())
        return tag + varint(len(content), now_and_then()) + content

    def value_list(letter):
        values = _values(rng, letter)
        if letter == "b":
            return nested(1, [field(1, value) for value in values])
        tag, encode = (b"\x08", varint) if letter == "i" else (b"\x0d", struct.Struct("<f").pack)
        cut = rng.randrange(4) if now_and_then() else 0
        first = [(tag + encode(v)) if cut % 2 else field(1, encode(v)) for v in values[:cut]]
        return nested(KINDS[letter], [*first, field(1, b"".join(map(encode, values[cut:])))])

    def feature(number, letter):
        letters = rng.choices("bfi", k=rng.randrange(4)) if now_and_then() else letter
        return nested(number, list(map(value_list, letters)))

    def entries(is_sequence):
        for letter in rng.choices("bfi", k=rng.randrange(5)):
            name = rng.choice(["new", "é"]) if now_and_then() else letter * (1 + is_sequence)
            steps = range(rng.randrange(3))
            value = nested(2, [feature(1, letter) for _ in steps]) if is_sequence else None
            yield nested(1, [field(1, name.encode()), value or feature(2, letter)])

    return nested(1, list(entries(False))) + nested(2, list(entries(True)))


def mutated(rng, source=sound_record):
    data = bytearray(source(rng))
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        at, size = rng.randrange(len(data) or 1), rng.randrange(1, 6)
        match rng.randrange(8):
            case 0 | 1 if data:
                data[at] ^= 1 << rng.randrange(8)
            case 2 | 3:
                data[at : at + 1] = [
                    rng.choice([0, 1, 8, 10, 18, 26, 127, 255, rng.randrange(256)])
                ]
            case 4:
                del data[at : at + rng.choice([size, len(data)])]
            case 5:
                data[at:at] = rng.randbytes(size)
            case 6:
                data[at : at + size] = rng.randbytes(size)
            case 7:
                data += source(rng)
    return bytes(data)
