/* The files that a step has used, and its record in the spool. */

#include "listener.h"

enum { FIRST_BUCKETS = 512, MOST_PENDING = 16, SECTIONS = 10 };

struct note {
    struct note *same_hash, *earlier;
    /* By the step's own processes, and by those that have left its session, as a daemon does. */
    unsigned uses[2];
    struct timespec modified;
    off_t size;
    char path[];
};

static struct note **buckets, *latest;
static size_t width, count;

static struct note **bucket(const char *path)
{
    uint32_t hash = 5381;
    while (*path)
        hash = hash * 33 + *path++;
    return &buckets[hash & (width - 1)];
}

static void file_away(struct note *note)
{
    struct note **first = bucket(note->path);
    note->same_hash = *first;
    *first = note;
}

static struct note *find(const char *path)
{
    if (count == width) {
        free(buckets);
        width = width ? 4 * width : FIRST_BUCKETS;
        if (!(buckets = calloc(width, sizeof *buckets)))
            die("cannot note a file");
        for (struct note *each = latest; each; each = each->earlier)
            file_away(each);
    }
    for (struct note *each = *bucket(path); each; each = each->same_hash)
        if (!strcmp(each->path, path))
            return each;
    struct note *new = calloc(1, sizeof *new + strlen(path) + 1);
    if (!new)
        die("cannot note a file");
    strcpy(new->path, path);
    new->earlier = latest;
    file_away(latest = new);
    count++;
    return new;
}

unsigned uses_of(const char *path)
{
    struct note *found = find(path);
    return found->uses[0] | found->uses[1];
}

void note(pid_t pid, const char *path, unsigned uses, const struct stat *before)
{
    static pid_t session;
    struct note *found = find(path);
    unsigned earlier = found->uses[0] | found->uses[1];
    if (earlier & CHANGED) /* What it finds there now is its own doing. */
        uses = (uses & ~(READ | MISSED | CREATED)) | (uses & READ ? REREAD : 0);
    if (uses & ~earlier & OPENED_TO_WRITE)
        found->modified = before->st_mtim, found->size = before->st_size;
    if (uses & WRITTEN)
        found->uses[0] &= ~REMOVED, found->uses[1] &= ~REMOVED;
    if (!session)
        session = getsid(0);
    found->uses[getsid(pid) != session] |= uses;
}

/* Python lists each directory in which it looks for a module, and `python -c` looks in the build
 * directory. Only modules matter to such a listing. It is known by what its process opens next. */
static struct { pid_t pid; struct note *directory; } pending[MOST_PENDING];
static size_t pending_count;

void note_listing(pid_t pid, const char *path, bool is_absolute)
{
    if (!is_absolute || pending_count == MOST_PENDING)
        return note(pid, path, LISTED, NULL);
    pending[pending_count].pid = pid;
    pending[pending_count++].directory = find(path);
}

void settle_listings(pid_t pid, const char *name)
{
    for (size_t n = pending_count; n--;) {
        if (pending[n].pid == pid) {
            bool is_import = strstr(name, ".cpython-");
            note(pid, pending[n].directory->path, is_import ? SEARCHED : LISTED, NULL);
            pending[n] = pending[--pending_count];
        }
    }
}

/* What the step has done to the file, all told. */
static unsigned in_the_end(const struct note *note, unsigned uses)
{
    struct stat now;
    if (!(uses & (CHANGED | OPENED_TO_WRITE)))
        return uses;
    if (lstat(note->path, &now)) {
        if (uses & PRIVATE)
            return 0;
        return uses & EXCLUSIVE && !(uses & REREAD) ? LOCKED : uses | REMOVED;
    }
    if (uses & REMOVED && !S_ISDIR(now.st_mode))
        return uses; /* Another step has made it again. */
    bool differs = now.st_size != note->size ||
                   memcmp(&now.st_mtim, &note->modified, sizeof now.st_mtim);
    return (uses & ~REMOVED) | (uses & OPENED_TO_WRITE && differs ? WRITTEN : 0);
}

/* Its length, and then sections: the command, the facts, and the paths of each `enum use` in turn.
 * A section is a dash and its items, each with a NUL, and then another NUL. */
void write_record(int spool, const char *command, const char *facts, bool has_survivors)
{
    char *record;
    size_t size;
    FILE *out = open_memstream(&record, &size);
    if (!out)
        return;
    while (pending_count)
        pending[--pending_count].directory->uses[0] |= LISTED;
    /* A server that outlives the step has worked for other steps too. */
    for (struct note *each = latest; each; each = each->earlier)
        each->uses[0] = in_the_end(each, each->uses[0] | (has_survivors ? 0 : each->uses[1]));
    fprintf(out, "size-%s%c%c-%s%c%c", command, 0, 0, facts, 0, 0);
    for (int section = 0; section < SECTIONS; section++) {
        fwrite("-", 2, 1, out);
        for (struct note *each = latest; each; each = each->earlier)
            if (each->uses[0] & 1 << section)
                fwrite(each->path, strlen(each->path) + 1, 1, out);
        fputc(0, out);
    }
    if (fclose(out))
        return;
    memcpy(record, &(uint32_t){size - 4}, 4);
    /* One write, so that steps do not mix. If it fails, the step counts as unchecked. */
    if (write(spool, record, size) < 0)
        return;
}
