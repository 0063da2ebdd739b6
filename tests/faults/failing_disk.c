/* Preloaded into the recorder. While the file named by DISK_FAULT_SWITCH holds "full" or "fsync",
 * writes or syncs under DISK_FAULT_FOLDER fail as they would on a full or a dying disk. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int failing(int descriptor, const char *fault) {
    char setting[16] = {0}, link[64], path[PATH_MAX] = {0};
    const char *folder = getenv("DISK_FAULT_FOLDER");
    int saved_errno = errno, file = open(getenv("DISK_FAULT_SWITCH"), O_RDONLY);
    errno = saved_errno;
    if (file < 0) return 0;
    ssize_t length = read(file, setting, sizeof setting - 1);
    close(file);
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return length > 0 && strcmp(setting, fault) == 0 && readlink(link, path, sizeof path - 1) > 0 &&
           strncmp(path, folder, strlen(folder)) == 0;
}

#define WRAP(type, name, fault, error, parameters, arguments)              \
    type name parameters {                                                 \
        if (failing(descriptor, fault)) {                                  \
            errno = error;                                                 \
            return -1;                                                     \
        }                                                                  \
        return ((type(*) parameters)dlsym(RTLD_NEXT, #name)) arguments;    \
    }

WRAP(ssize_t, write, "full", ENOSPC, (int descriptor, const void *data, size_t size), (descriptor, data, size))
WRAP(ssize_t, pwrite, "full", ENOSPC, (int descriptor, const void *data, size_t size, off_t at), (descriptor, data, size, at))
WRAP(ssize_t, pwrite64, "full", ENOSPC, (int descriptor, const void *data, size_t size, off64_t at), (descriptor, data, size, at))
WRAP(int, fsync, "fsync", EIO, (int descriptor), (descriptor))
WRAP(int, fdatasync, "fsync", EIO, (int descriptor), (descriptor))
