"""Records that are hard to learn from, each beside its yardstick, under default settings."""

import argparse
from pathlib import Path

from hard_disturbed import coarse_sensor, coloured_noise, drum, shell, white_noise
from hard_large import eight_by_eight, ten_loops
from hard_sparse import lab_output, long_dead_time, real_steps, single_steps
from hard_tools import PUBLIC_RECORDS

CHECKS = {
    check.__name__: check
    for check in (
        *(drum, shell, white_noise, coloured_noise, coarse_sensor),
        *(single_steps, real_steps, long_dead_time, lab_output, ten_loops, eight_by_eight),
    )
}
"""Each gives its lines of text as they are ready."""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(CHECKS)}")
    parser.add_argument("--data", type=Path, default=PUBLIC_RECORDS, help="the public records")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in CHECKS]:
        parser.error(f"No check is named {unknown[0]!r}. Choose from {', '.join(CHECKS)}.")
    for name in options.names or CHECKS:
        check = CHECKS[name]
        print(f"{name}: {check.__doc__}", flush=True)
        for text in check(options.data) if check is real_steps else check():
            print(f"  {text}", flush=True)


if __name__ == "__main__":
    main()
