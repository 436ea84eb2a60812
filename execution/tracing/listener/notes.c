/* The files that a step has used, and its record in the spool. */

#include "listener.h"

#include <time.h>

enum { FIRST_BUCKETS = 512, MOST_PENDING = 16, SECTIONS = 10 };

struct note {
    struct note *same_hash, *earlier;
    /* By the step's own processes, and by those that have left its session, as a daemon does. */
    unsigned uses[2];
    struct timespec modified;
    off_t size;
    char path[];
};

/* One step's notes. */
static struct book {
    struct note **buckets, *latest;
    size_t width, count, pending_count;
    struct { pid_t pid; struct note *directory; } pending[MOST_PENDING];
    struct timespec began;
    char label[];
} *book;

struct book *open_book(const char *label)
{
    if (!(book = calloc(1, sizeof *book + strlen(label) + 1)))
        die("cannot note a file");
    clock_gettime(CLOCK_REALTIME_COARSE, &book->began);
    strcpy(book->label, label);
    return book;
}

void turn_to_book(struct book *other)
{
    book = other;
}

struct book *current_book(void)
{
    return book;
}

const char *label_of_book(void)
{
    return book->label;
}

static struct note **bucket(const char *path)
{
    uint32_t hash = 5381;
    while (*path)
        hash = hash * 33 + *path++;
    return &book->buckets[hash & (book->width - 1)];
}

static void file_away(struct note *note)
{
    struct note **first = bucket(note->path);
    note->same_hash = *first;
    *first = note;
}

static struct note *find(const char *path)
{
    if (book->count == book->width) {
        free(book->buckets);
        book->width = book->width ? 4 * book->width : FIRST_BUCKETS;
        if (!(book->buckets = calloc(book->width, sizeof *book->buckets)))
            die("cannot note a file");
        for (struct note *each = book->latest; each; each = each->earlier)
            file_away(each);
    }
    for (struct note *each = *bucket(path); each; each = each->same_hash)
        if (!strcmp(each->path, path))
            return each;
    struct note *new = calloc(1, sizeof *new + strlen(path) + 1);
    if (!new)
        die("cannot note a file");
    strcpy(new->path, path);
    new->earlier = book->latest;
    file_away(book->latest = new);
    book->count++;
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
void note_listing(pid_t pid, const char *path, bool is_absolute)
{
    if (!is_absolute || book->pending_count == MOST_PENDING)
        return note(pid, path, LISTED, NULL);
    book->pending[book->pending_count].pid = pid;
    book->pending[book->pending_count++].directory = find(path);
}

void settle_listings(pid_t pid, const char *name)
{
    for (size_t n = book->pending_count; n--;) {
        if (book->pending[n].pid == pid) {
            bool is_import = strstr(name, ".cpython-");
            note(pid, book->pending[n].directory->path, is_import ? SEARCHED : LISTED, NULL);
            book->pending[n] = book->pending[--book->pending_count];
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

/* Its length, and then sections: the label, the facts, and the paths of each `enum use` in turn.
 * A section is a dash and its items, each with a NUL, and then another NUL. */
static void write_record(int status, pid_t first, bool has_survivors)
{
    char *record;
    size_t size;
    FILE *out = open_memstream(&record, &size);
    if (!out)
        return;
    while (book->pending_count)
        book->pending[--book->pending_count].directory->uses[0] |= LISTED;
    /* A server that outlives the step has worked for other steps too. */
    for (struct note *each = book->latest; each; each = each->earlier)
        each->uses[0] = in_the_end(each, each->uses[0] | (has_survivors ? 0 : each->uses[1]));
    fprintf(out, "size-%s%c%c-%d %d %d %lld %d %d%c%c", book->label, 0, 0, status,
            !outcome.is_incomplete, passes_headers,
            book->began.tv_sec * 1000000000ll + book->began.tv_nsec, first, outcome.last_pid, 0, 0);
    for (int section = 0; section < SECTIONS; section++) {
        fwrite("-", 2, 1, out);
        for (struct note *each = book->latest; each; each = each->earlier)
            if (each->uses[0] & 1 << section)
                fwrite(each->path, strlen(each->path) + 1, 1, out);
        fputc(0, out);
    }
    if (fclose(out))
        return;
    memcpy(record, &(uint32_t){size - 4}, 4);
    /* One write, so that steps do not mix. If it fails, the step counts as unchecked. */
    size = write(spool, record, size);
    free(record);
}

void close_book(int status, pid_t first, bool has_survivors)
{
    write_record(status, first, has_survivors);
    for (struct note *each; (each = book->latest); free(each))
        book->latest = each->earlier;
    free(book->buckets);
    free(book);
}
