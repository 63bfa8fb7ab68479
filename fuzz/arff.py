"""Feed the ARFF reader mutated files: `python fuzz/arff.py SECONDS [FIRST_SEED]`.

Anything but a clean read or a DecibanError ends the run with the seed and the input. After a
crash, the input is in the file that the first line of output names.
"""

import random
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

from deciban.errors import DecibanError, DecibanWarning
from deciban.io.dispatch import scan

SAMPLES = [
    rb"""% Dense rows
@relation weather
@attribute outlook {sunny, 'light rain', "a,b"} {0.5}
@attribute heat real [0, 100]
@attribute day date "yyyy-MM-dd HH:mm"
@attribute remark string
@data
sunny,21.5,"2024-02-29 10:30",'it\'s \101\t fine'
'light rain',?,?,'?',{2.5}
"a,b",-1e3,'1999-12-31 23:59',plain % a comment
""",
    b"""@RELATION sparse\r
@ATTRIBUTE a INTEGER\r
@ATTRIBUTE b {no,yes}\r
@ATTRIBUTE c STRING\r
@ATTRIBUTE d DATE\r
@DATA\r
{0 2, 1 yes}\r
{}\r
{2 "caf\xc3\xa9", 3 2024-02-29T01:02:03},{3}\r
""",
    rb"""@relation bags
@attribute bag relational
  @attribute inner numeric
@end bag
@attribute when date "EEE, d MMM yy h:mm a Z"
@attribute class {p,q}
@data
"1\n2","Mon, 5 Feb 24 3:04 PM +0100",p
?,?,q
""",
]
PIECES = [
    *(bytes([byte]) for byte in b"{}'\"\\%,? \t\r\n\0\xff\xc3-+.e09"),
    *b"@data @attribute @end relational date string numeric {} \\377 1e999 nan inf".split(),
    *b"-1 4294967296 99999999999999999999 yyyy MMMM SSS zzz '' \xef\xbb\xbf \x1f\x8b".split(),
]


def mutated(seed: int) -> bytes:
    rng = random.Random(seed)
    data = bytearray(rng.choice(SAMPLES))
    # Most changes to a header are refused at once, so half of the inputs keep theirs.
    first = rng.choice([0, data.lower().index(b"@data") + 5])
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        start = rng.randint(min(first, len(data)), len(data))
        other = rng.choice(SAMPLES)
        spliced = other[rng.randrange(len(other)) :][: rng.randrange(40)]
        new = rng.choice([b"", rng.randbytes(1), rng.choice(PIECES), rng.choice(PIECES), spliced])
        removed = rng.choice([0, 0, 1, 1, 3, 10, len(data)])
        data[start : start + removed] = new * rng.choice([1, 1, 1, 1, 2, 300])
    return bytes(data)


def attempt(seed: int, path: Path) -> str:
    path.write_bytes(mutated(seed))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", DecibanWarning)
        try:
            for batch in scan(path).batches():
                batch.validate(full=True)
        except DecibanError:
            return "refused"
        except Exception as error:
            error.add_note(f"Seed {seed}: {mutated(seed)!r}")
            raise
    return "read"


def main(seconds: float, seed: int) -> None:
    outcomes: Counter[str] = Counter()
    deadline = time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "input.arff"
        print(f"Writing each input to {path}", flush=True)
        while time.monotonic() < deadline:
            outcomes[attempt(seed + outcomes.total(), path)] += 1
    print(f"{outcomes['read']:,} read, {outcomes['refused']:,} refused, no failure")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(float(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)
