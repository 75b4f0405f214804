"""A job that does nothing but what is asked: give events, print, or sleep."""

import sys
import time

from giving import give

if __name__ == "__main__":
    events, megabytes, seconds = map(int, sys.argv[1:4])
    for step in range(events):
        give(task="train", rate=100.0 + step % 7, units="items/s")
    line = "x" * 999 + "\n"
    for _ in range(megabytes * 1000):
        sys.stdout.write(line)
    time.sleep(seconds)
