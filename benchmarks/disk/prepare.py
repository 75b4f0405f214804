"""Write the synthetic file that the benchmark reads. Random bytes defeat compression."""

import hashlib
import os
import random

from settings import BLOCK_BYTES, data_file, parse_arguments

mebibytes = parse_arguments().mebibytes
path = data_file(mebibytes)
path.parent.mkdir(parents=True, exist_ok=True)
generator, checksum = random.Random(0), hashlib.sha256()
with path.open("wb") as file:
    for _ in range(mebibytes):
        block = generator.randbytes(BLOCK_BYTES)
        checksum.update(block)
        file.write(block)
    os.fsync(file.fileno())
path.with_suffix(".sha256").write_text(checksum.hexdigest())
