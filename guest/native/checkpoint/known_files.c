/*
 * Tells, without reading a file, that it is as it was when it was saved. A write changes its time of
 * modification, but a write through a shared mapping may change nothing. Making the mapping does change the
 * time of access, provided that this is older than the file's last change. So that is arranged here.
 */
#include "native/checkpoint/checkpoint.h"

#include <time.h>

static bool is_before(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec < b.tv_sec : a.tv_nsec < b.tv_nsec;
}

static bool is_same(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

struct known_file *known_find(const struct known_files *table, dev_t device, ino_t inode)
{
    struct known_file *known = table->buckets[inode % COUNT_OF(table->buckets)];
    while (known && (known->inode != inode || known->device != device))
        known = known->next;
    return known;
}

/* Times move in ticks of some milliseconds, so one that is in the current tick might not change. */
static bool settle(int dir_fd, const char *path, struct stat *file)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (!is_before(file->st_mtim, now) || !is_before(file->st_atim, now))
        return false;
    if (!is_before(file->st_ctim, file->st_atim))
        return true;
    const struct timespec times[] = { file->st_atim, { .tv_nsec = UTIME_OMIT } }, modified = file->st_mtim;
    return utimensat(dir_fd, path, times, 0) == 0 && file_status(dir_fd, path, file, 0) == 0 &&
           is_same(modified, file->st_mtim);
}

struct known_file *known_add(struct known_files *table, int dir_fd, const char *path, struct stat *file,
                             struct entry *entry)
{
    if (table->count == COUNT_OF(table->all))
        return NULL;
    bool is_settled = !entry->is_mapped && settle(dir_fd, path, file);
    struct known_file **bucket = &table->buckets[file->st_ino % COUNT_OF(table->buckets)];
    struct known_file *known = &table->all[table->count++];
    *known = (struct known_file){ file->st_dev, file->st_ino, file->st_ctim, file->st_mtim, file->st_atim,
                                  is_settled,   entry->blob,  entry,         *bucket };
    return *bucket = known;
}

bool known_is_unchanged(const struct known_file *known, const struct stat *file)
{
    return known->is_settled && is_same(known->changed, file->st_ctim) &&
           is_same(known->modified, file->st_mtim) && is_same(known->accessed, file->st_atim);
}

void known_clear(struct known_files *table)
{
    table->count = 0;
    memset(table->buckets, 0, sizeof table->buckets);
}
