"""A disk that is slow, hangs or fails, for the processes that preload a small library."""

import shutil
import subprocess
import sys

import pytest

_SOURCE = """
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

static int sync_with(long call, int fd) {
    if (MICROSECONDS) usleep(MICROSECONDS);
    while (access(FOLDER "/disk-hangs", F_OK) == 0) usleep(1000);
    if (access(FOLDER "/disk-fails", F_OK) != 0) return syscall(call, fd);
    errno = EIO;
    return -1;
}
int fsync(int fd) { return sync_with(SYS_fsync, fd); }
int fdatasync(int fd) { return sync_with(SYS_fdatasync, fd); }
"""


def odd_disk(folder, milliseconds=0):
    """The environment in which each sync takes that much longer.

    It also hangs while the folder has a file `disk-hangs`, and fails while it has a file `disk-fails`.
    """
    library = folder.absolute() / f"disk{milliseconds}.so"
    return preloading(library, _SOURCE, MICROSECONDS=milliseconds * 1000, FOLDER=f'"{library.parent}"')


def preloading(library, source, **macros):
    """Compiles the library, and returns the environment that preloads it."""
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs Linux and a C compiler")
    settings = [f"-D{name}={value}" for name, value in macros.items()]
    command = ["cc", "-shared", "-fPIC", *settings, "-o", library, "-x", "c", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    return {"LD_PRELOAD": str(library)}
