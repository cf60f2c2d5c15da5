/* The two calls of macOS's libproc that the supervisor makes, answered from Linux's /proc. */
#include <dirent.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SHORT_INFO = 13, SHORT_INFO_BYTES = 64 };

int proc_listallpids(int *pids, int bytes) {
    DIR *folder = opendir("/proc");
    struct dirent *entry;
    int count = 0;
    while ((entry = readdir(folder)) && count < bytes / (int)sizeof *pids) {
        if (atoi(entry->d_name)) pids[count++] = atoi(entry->d_name);
    }
    closedir(folder);
    return count;
}

int proc_pidinfo(int pid, int flavor, uint64_t zombies, uint32_t *info, int bytes) {
    char text[512] = "", state;
    if (flavor != SHORT_INFO || bytes < SHORT_INFO_BYTES) return 0;
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    FILE *file = fopen(text, "r");
    if (!file) return 0;
    char *after_name = fgets(text, sizeof text, file) ? strrchr(text, ')') : NULL;
    fclose(file);
    if (!after_name || sscanf(after_name, ") %c %u", &state, &info[1]) != 2) return 0;
    info[0] = pid;
    return state == 'Z' && !zombies ? 0 : SHORT_INFO_BYTES;
}
