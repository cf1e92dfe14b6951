import sys
from multiprocessing import Pool

from tests.auditor.world import run


def failure(seed):
    try:
        run(seed)
    except Exception as error:
        return f"seed {seed}: {error!r:.400}"
    return None


if __name__ == "__main__":
    first, *last = map(int, sys.argv[1:])
    if not last:
        run(first, print)
    else:
        with Pool() as pool:
            failures = [*filter(None, pool.imap(failure, range(first, last[0] + 1), 20))]
        print(*failures, f"{len(failures)} of {last[0] - first + 1} seeds failed", sep="\n")
        sys.exit(bool(failures))
