// Preloaded into a daemon, this stands for a disk that is slow to sync. While the file $HOLD_SYNCS exists, each sync of
// a write-ahead log adds a line to that file and then waits for it to go.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_write_ahead_log(int fd) {
  char link[64];
  char path[4096];
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  const ssize_t length = readlink(link, path, sizeof path);
  return length > 4 && memcmp(path + length - 4, "-wal", 4) == 0;
}

static void hold(int fd) {
  const char* gate = getenv("HOLD_SYNCS");
  if (gate == NULL || !is_write_ahead_log(fd)) return;
  const int file = open(gate, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0) return;
  dprintf(file, "held\n");
  close(file);
  while (access(gate, F_OK) == 0) usleep(5000);
}

int fsync(int fd) {
  hold(fd);
  return (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fd) {
  hold(fd);
  return (int)syscall(SYS_fdatasync, fd);
}
