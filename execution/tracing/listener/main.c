/* The modes, and the settings that spawnfs leaves at the start of the spool. */

#include "listener.h"

char *self, *spool_path;
int spool;
/* Each is a letter, its value and a NUL. An empty one ends them. */
static char *settings;

void die(const char *what)
{
    dprintf(2, "spawnfs: %s: %s\n", what, strerror(errno));
    _exit(REFUSED);
}

/* Opens the spool, whose `path` may be a descriptor's number. False if spawnfs has gone. */
static bool load_settings(char *path)
{
    uint32_t size;
    spool_path = path;
    if ((spool = *path == '/' ? open(path, O_RDWR | O_APPEND) : atoi(path)) < 0)
        return false;
    fcntl(spool, F_SETFD, FD_CLOEXEC);
    if (pread(spool, &size, sizeof size, 0) != sizeof size || !(settings = calloc(1, size + 1)) ||
        pread(spool, settings, size, sizeof size) != (ssize_t)size)
        die("cannot read the listener's settings");
    return true;
}

const char *setting(enum setting kind, const char *last)
{
    for (const char *at = last ? strchr(last, 0) + 1 : settings; *at; at = strchr(at, 0) + 1)
        if (*at == (char)kind)
            return at + 1;
    return NULL;
}

bool is_within(const char *path, const char *directory)
{
    size_t length = strlen(directory);
    return !strncmp(path, directory, length) && (path[length] == '/' || !path[length]);
}

bool is_within_any(const char *path, enum setting kind)
{
    for (const char *each = NULL; (each = setting(kind, each));)
        if (is_within(path, each))
            return true;
    return false;
}

int main(int count, char **words)
{
    self = words[0];
    if (count > 5 && !strcmp(words[1], "follow"))
        follow(atoi(words[2]), words[3], atoi(words[4]), words + 5);
    if (count == 4 && !strcmp(words[1], "step")) {
        if (!load_settings(words[2]))
            die("cannot reach the process that started this build");
        begin_step(words[3]);
    }
    /* The rest are MODE SPOOL ROLE LABEL SPEAKER PATH ARGV... */
    if (count > 7) {
        struct job job = {words[3], words[4], words[5], words[6], words + 7};
        if (!load_settings(words[2])) /* A Make in the background may outlive the build. */
            execute(&job);
        if (!strcmp(words[1], "lead"))
            lead(atoi(job.label), &job);
        if (!strcmp(words[1], "make"))
            become_make(&job);
        if (!strcmp(words[1], "line"))
            begin_line(&job);
        if (!strcmp(words[1], "watch"))
            watch(&job);
    }
    dprintf(2, "This program is a part of `spawnfs ninja` and `spawnfs make`, which start it.\n");
    return REFUSED;
}
