// Preloaded into a server by power_cut.rs. Whenever the server syncs a file, this saves a copy of
// it in the directory SYNCED_COPIES, named by its device and inode so that a rename does not matter.

#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// Keeps an older copy from replacing a newer one.
static pthread_mutex_t copying = PTHREAD_MUTEX_INITIALIZER;

static void require(int holds, const char *what) {
  if (!holds) {
    perror(what);
    abort();
  }
}

static int save_copy(int file) {
  struct stat status;
  if (fstat(file, &status) != 0) return -1;
  if (!S_ISREG(status.st_mode)) return 0;

  const char *copies = getenv("SYNCED_COPIES");
  require(copies != NULL, "SYNCED_COPIES");
  char draft[PATH_MAX], saved[PATH_MAX], buffer[16384];
  snprintf(draft, sizeof draft, "%s/draft", copies);
  snprintf(saved, sizeof saved, "%s/%llu-%llu", copies, (unsigned long long)status.st_dev,
           (unsigned long long)status.st_ino);

  pthread_mutex_lock(&copying);
  int copy = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  require(copy >= 0, "open");
  // This reads the server's own descriptor, because closing a second one would drop SQLite's locks.
  ssize_t count;
  for (off_t at = 0; (count = pread(file, buffer, sizeof buffer, at)) > 0; at += count) {
    require(write(copy, buffer, count) == count, "write");
  }
  require(count == 0, "pread");
  require(close(copy) == 0 && rename(draft, saved) == 0, "rename");
  pthread_mutex_unlock(&copying);
  return 0;
}

int fsync(int file) { return save_copy(file); }

int fdatasync(int file) { return save_copy(file); }
