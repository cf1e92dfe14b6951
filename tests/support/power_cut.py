"""A disk that keeps only what a successful sync has covered, for the processes that preload a small library.

As on Linux, the writes that a failed sync covered are dropped for good.
"""

import struct
from collections import defaultdict
from pathlib import Path

from tests.support.disk import preloading

_SOURCE = r"""
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Appends one step to the record if the file is in the profiles' folder, and says whether it is. */
static int note(int fd, long kind, long offset, const void *data, long size, char *path) {
    char link[32];
    sprintf(link, "/proc/self/fd/%d", fd);
    long length = readlink(link, path, 999);
    path[length < 0 ? 0 : length] = 0;
    if (strncmp(path, HOME, strlen(HOME)) || strstr(path, "-shm")) return 0;
    long head[] = {kind, syscall(SYS_gettid), offset, length, size};
    struct iovec parts[] = {{head, sizeof head}, {path, length}, {(void *)data, size}};
    int record = open(RECORD, O_WRONLY | O_APPEND | O_CLOEXEC);
    writev(record, parts, 3);
    close(record);
    return 1;
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset) {
    char path[1000];
    note(fd, 'w', offset, data, size, path);
    return syscall(SYS_pwrite64, fd, data, size, offset);
}
ssize_t pwrite(int fd, const void *data, size_t size, off_t offset) { return pwrite64(fd, data, size, offset); }

int fsync(int fd) {
    char path[1000], wanted[100] = "";
    if (!note(fd, 'b', 0, "", 0, path)) return 0;
    long length = readlink(RECORD ".fail", wanted, 99);
    char *found = length > 0 ? strstr(path + strlen(HOME), wanted) : NULL;
    int fails = found && (!found[length] || wanted[length - 1] == '-') && !unlink(RECORD ".fail");
    note(fd, fails ? 'f' : 's', 0, "", 0, path);
    errno = EIO;
    return -fails;
}
int fdatasync(int fd) { return fsync(fd); }
"""
_HEAD = struct.Struct("5q")


class RecordedDisk:
    def __init__(self, home):
        self._home, self._record = home, Path("disk-record").absolute()
        self._record.touch()
        self._flag = Path(f"{self._record}.fail")
        self._files = defaultdict(bytearray, {path: bytearray(path.read_bytes()) for path in home.iterdir()})
        macros = {"HOME": f'"{home}/"', "RECORD": f'"{self._record}"'}
        self.environment = preloading(Path("recorded.so").absolute(), _SOURCE, **macros)

    def fail_next_sync(self, name):
        """Of a file whose name ends like that, or that has it anywhere if it ends in a dash."""
        self._flag.symlink_to(name)

    @property
    def has_failed(self):
        return not self._flag.is_symlink()

    def cut_power(self):
        """Call it once every process is dead. A file that has been deleted stays so."""
        unsynced, covered = defaultdict(list), {}
        with self._record.open("rb") as record:
            while len(head := record.read(_HEAD.size)) == _HEAD.size:
                kind, thread, offset, name_size, size = _HEAD.unpack(head)
                path, data = Path(record.read(name_size).decode()), record.read(size)
                if chr(kind) == "w":
                    unsynced[path].append((offset, data))
                elif chr(kind) == "b":
                    covered[thread] = unsynced.pop(path, [])
                elif chr(kind) == "s":
                    for offset, data in covered.pop(thread):
                        content = self._files[path]
                        content.extend(bytes(max(0, offset - len(content))))
                        content[offset : offset + len(data)] = data
        self._record.unlink()
        for path in [*self._home.iterdir()]:
            path.write_bytes(self._files[path])
