"""Sequential reads from the disk under the base's data folder, past the page cache."""

import hashlib
import os
import resource

from giving import give
from quickkit import measure
from settings import BLOCK_BYTES, data_file, parse_arguments


def main() -> None:
    args = parse_arguments()
    path = data_file(args.mebibytes)
    block = bytearray(BLOCK_BYTES)
    with path.open("rb", buffering=0) as file:

        def read_all() -> None:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            file.seek(0)
            while file.readinto(block):
                pass

        measure(read_all, path.stat().st_size / 1e6, "MB/s", args.seconds)
        before = blocks_read()
        read_all()
    if (blocks_read() - before) * 512 < path.stat().st_size / 2:
        message = (
            "the kernel saw few reads reach a disk: this may be the speed of a cache or a network"
        )
        give(**{"$event": "message", "$data": {"message": message}})
    if hashlib.sha256(path.read_bytes()).hexdigest() != path.with_suffix(".sha256").read_text():
        raise SystemExit(f"{path} does not read back as it was written.")


def blocks_read() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_inblock


if __name__ == "__main__":
    main()
