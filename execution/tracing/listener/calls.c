/* What one system call means. It has not been made yet, so the disk shows what it will find. */

#include "listener.h"

#include <elf.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

enum { MOST_LINKS = 40, MOST_INTERPRETERS = 5, PAGE = 4096, USUAL_PATH = 256 };
/* libuv, and so Node and CMake, make a ring of this size for `epoll_ctl` alone. */
enum { RING_WITHOUT_FILES = 256 };

struct outcome outcome;
static pid_t caller;

struct file {
    char path[2 * PATH_MAX];
    bool is_absolute, exists;
    struct stat status;
};

void read_text(pid_t pid, uint64_t address, char text[PATH_MAX])
{
    for (size_t size = 0; size < PATH_MAX;) {
        size_t part = PAGE - (address + size) % PAGE, most = size ? PATH_MAX - size : USUAL_PATH;
        ssize_t got = peek(pid, address + size, text + size, part < most ? part : most);
        if (got <= 0) {
            outcome.is_incomplete |= errno == EPERM;
            break;
        }
        if (memchr(text + size, 0, got))
            return;
        size += got;
    }
    text[0] = 0;
}

/* Gives `file` the absolute path of `name`. With no name, it is the file that `at` has open. */
static bool locate(struct file *file, int at, const char *name)
{
    char link[48];
    ssize_t size = 0;
    if (!strncmp(name, "/proc/self/cwd/", 15))
        at = AT_FDCWD, name += 15;
    if (!(file->is_absolute = name[0] == '/')) {
        sprintf(link, at == AT_FDCWD ? "/proc/%d/cwd" : "/proc/%d/fd/%d", caller, at);
        if ((size = readlink(link, file->path, PATH_MAX - 1)) <= 0 || file->path[0] != '/')
            return false;
        if (name[0])
            file->path[size++] = '/';
    }
    strcpy(file->path + size, name);
    return true;
}

static bool named(struct file *file, const __u64 *arguments, int at, int path)
{
    char name[PATH_MAX];
    name[0] = 0;
    if (path >= 0 && arguments[path])
        read_text(caller, arguments[path], name);
    int directory = at < 0 ? AT_FDCWD : (int)arguments[at];
    return (name[0] || directory != AT_FDCWD) && locate(file, directory, name);
}

static bool is_no_file(const char *path)
{
    return is_within(path, "/proc") || is_within(path, "/sys") ||
           (is_within(path, "/dev") && !is_within(path, "/dev/shm"));
}

/* Most reads are of the system's files, which are no build's inputs. */
static bool is_the_systems(const char *path)
{
    int depth = 0;
    for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
        depth += is_within(slash, "/..") ? -1 : !is_within(slash, "/.") && slash[1] != '/';
        if (depth < 1)
            return false;
    }
    return is_within_any(path, SYSTEM) && !is_within_any(path, KEPT);
}

/* Takes the links out of the path, that of its last name only if `follows`. False if it leads to
 * no directory on disk. */
static bool resolve(struct file *file, bool follows)
{
    char real[PATH_MAX], name[PATH_MAX], *path = file->path;
    for (int links = 0; links < MOST_LINKS && !is_no_file(path); links++) {
        char *slash;
        while ((slash = strrchr(path, '/')) > path && !slash[1])
            *slash = 0;
        if (strlen(path) >= PATH_MAX)
            return !(outcome.is_incomplete = true);
        if (!strcmp(slash, "/.") || !strcmp(slash, "/.."))
            slash = strchr(slash, 0);
        strcpy(name, slash);
        *slash = 0;
        bool is_found = realpath(*path ? path : "/", real);
        *slash = name[0];
        if (!is_found)
            return false;
        stpcpy(stpcpy(path, real[1] || !name[0] ? real : ""), name);
        file->exists = !lstat(path, &file->status);
        if (!follows || !file->exists || !S_ISLNK(file->status.st_mode))
            return !is_no_file(path);
        note(caller, path, FOLLOWED, NULL);
        ssize_t size = readlink(path, name, sizeof name - 1);
        name[size < 0 ? 0 : size] = 0;
        strcpy(name[0] == '/' ? path : strrchr(path, '/') + 1, name);
    }
    return false;
}

static void reads(struct file *file, bool follows)
{
    if (is_no_file(file->path))
        return;
    /* A compiler misses far more files than it finds, so a miss costs just this one call. */
    file->exists = !lstat(file->path, &file->status);
    if (file->exists && !resolve(file, follows))
        file->exists = false;
    else if (!file->exists)
        note(caller, file->path, MISSED, NULL);
    else if (S_ISDIR(file->status.st_mode))
        note_listing(caller, file->path, file->is_absolute);
    else
        note(caller, file->path, S_ISLNK(file->status.st_mode) ? FOLLOWED : READ, NULL);
}

/* `file` is resolved. Returns the call's verdict. */
static int changes(struct file *file, unsigned uses)
{
    if (!may_change(file->path))
        return EACCES;
    if (uses)
        note(caller, file->path, uses | (file->exists ? 0 : CREATED), &file->status);
    return 0;
}

static int opens(struct file *file, uint64_t flags, uint64_t mode)
{
    bool follows = !(flags & O_NOFOLLOW), is_new = flags & O_CREAT && flags & O_EXCL;
    bool writes = (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
    if (flags & O_PATH || (flags & O_TMPFILE) == O_TMPFILE)
        return 0;
    if (!(flags & O_DIRECTORY))
        settle_listings(caller, file->path);
    if (!writes && !(flags & O_CREAT)) {
        if (!is_the_systems(file->path))
            reads(file, follows);
        return 0;
    }
    if (!resolve(file, follows && !is_new))
        return 0;
    if (!file->exists && !(flags & O_CREAT))
        return note(caller, file->path, MISSED, NULL), 0;
    if (!file->exists) /* `mkstemp` asks for just this mode. */
        return changes(file, WRITTEN | (is_new ? EXCLUSIVE | (mode == 0600 ? PRIVATE : 0) : 0));
    if (is_new || !S_ISREG(file->status.st_mode))
        return 0;
    /* An empty file that the call would have made is no input. `flock` opens its lock so. */
    bool is_as_new = flags & O_TRUNC || (flags & O_CREAT && !file->status.st_size);
    if ((flags & O_ACCMODE) != O_WRONLY && !is_as_new)
        note(caller, file->path, READ, NULL);
    return writes ? changes(file, flags & O_TRUNC ? WRITTEN : OPENED_TO_WRITE) : 0;
}

/* The kernel opens a script's interpreter, or a program's loader, with no call of its own. */
static bool find_interpreter(const char *program, char name[PATH_MAX])
{
    union { char text[PAGE]; Elf64_Ehdr elf; } head = {0};
    int descriptor = open(program, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    Elf64_Phdr part = {0};
    memset(name, 0, PATH_MAX);
    if (read(descriptor, &head, sizeof head - 1) > 2 && !strncmp(head.text, "#!", 2))
        sscanf(head.text + 2, "%4000s", name);
    bool is_elf = !memcmp(head.text, ELFMAG, SELFMAG) && head.elf.e_ident[EI_CLASS] == ELFCLASS64;
    for (size_t n = 0; is_elf && n < head.elf.e_phnum && part.p_type != PT_INTERP; n++)
        is_elf = pread(descriptor, &part, sizeof part, head.elf.e_phoff + n * sizeof part) > 0;
    if (part.p_type == PT_INTERP && pread(descriptor, name, PATH_MAX - 1, part.p_offset) < 0)
        name[0] = 0;
    close(descriptor);
    return name[0];
}

static bool gains_privileges(const struct file *file)
{
    const struct stat *status = &file->status;
    struct statvfs mount;
    bool asks = (status->st_mode & S_ISUID && status->st_uid != geteuid()) ||
                (status->st_mode & S_ISGID && status->st_gid != getegid()) ||
                getxattr(file->path, "security.capability", NULL, 0) > 0;
    return asks && !statvfs(file->path, &mount) && !(mount.f_flag & ST_NOSUID);
}

static int executes(struct file *file)
{
    char name[PATH_MAX];
    for (int depth = 0; depth < MOST_INTERPRETERS; depth++) {
        file->exists = false;
        reads(file, true);
        if (!file->exists || !S_ISREG(file->status.st_mode))
            break;
        if (lost_privileges && gains_privileges(file)) {
            snprintf(outcome.failure, sizeof outcome.failure,
                     "%.4000s would run without its privileges in a watched command. Name this "
                     "command's output in --unwatched", file->path);
            return EPERM;
        }
        if (is_the_systems(file->path) || !find_interpreter(file->path, name) ||
            !locate(file, AT_FDCWD, name))
            break;
    }
    return 0;
}

static int moves(struct file *from, struct file *to, bool keeps_source)
{
    if (!resolve(to, false) || (keeps_source && to->exists))
        return 0;
    if (!resolve(from, false)) /* An O_TMPFILE gets its name by way of /proc. */
        return is_no_file(from->path) ? changes(to, WRITTEN) : 0;
    if (!from->exists)
        return note(caller, from->path, MISSED, NULL), 0;
    if (S_ISREG(from->status.st_mode))
        note(caller, from->path, READ, NULL);
    /* Under --confine a hard link counts as a change, since a write to it would be one. */
    int verdict = changes(from, keeps_source ? 0 : REMOVED);
    return verdict ? verdict : changes(to, WRITTEN);
}

static int interpret(const struct call *call, const __u64 *arguments)
{
    struct file file, second;
    uint64_t how[2];
    if (call->action == LISTEN)
        return outcome.wanted_a_listener = true, 0;
    if (call->action == RING) { /* Its requests pass no filter. */
        if (setting(CONFINES, NULL))
            return ENOSYS;
        return outcome.is_incomplete |= arguments[0] != RING_WITHOUT_FILES, 0;
    }
    if (!named(&file, arguments, call->at, call->path))
        return 0;
    const __u64 *rest = arguments + call->path + 1;
    bool has_flags = call->number == SYS_utimensat || call->number == SYS_fchownat;
    bool follows = !has_flags || !(rest[call->action == TOUCH ? 1 : 2] & AT_SYMLINK_NOFOLLOW);
    switch (call->action) {
    case OPEN:
        return opens(&file, (uint32_t)rest[0], rest[1] & 07777);
    case OPEN_HOW:
        return peek(caller, rest[0], how, sizeof how) > 0 ? opens(&file, how[0], how[1]) : 0;
    case CREATE:
        return opens(&file, O_CREAT | O_WRONLY | O_TRUNC, 0);
    case EXECUTE:
        return executes(&file);
    case RENAME:
    case LINK:
        return named(&second, arguments, call->second_at, call->second_path)
                   ? moves(&file, &second, call->action == LINK) : 0;
    case REMOVE:
        return resolve(&file, false) && file.exists ? changes(&file, REMOVED) : 0;
    case MAKE: /* A link that is made and removed again is a lock, as ccache's are. */
        return resolve(&file, false) && !file.exists ? changes(&file, WRITTEN | EXCLUSIVE) : 0;
    case MAKE_DIRECTORY:
        return resolve(&file, false) && !file.exists ? changes(&file, CREATED) : 0;
    case LOCK:
        return note(caller, file.path, is_no_file(file.path) ? 0 : LOCKED, NULL), 0;
    default:
        if (!resolve(&file, follows && call->action != ALTER_LINK) || !file.exists)
            return 0;
        return changes(&file, call->action == TOUCH && S_ISREG(file.status.st_mode) ? WRITTEN : 0);
    }
}

int miss(void)
{
    outcome.is_incomplete = true;
    if (!setting(CONFINES, NULL))
        return 0;
    strcpy(outcome.failure, "--confine cannot see what this command writes: it runs a 32-bit "
                            "program, one that may not be read, or a filesystem of its own");
    return EACCES;
}

int hear(const struct seccomp_notif *request)
{
    bool was_incomplete = outcome.is_incomplete;
    caller = request->pid;
    if (caller > outcome.last_pid)
        outcome.last_pid = caller;
    if (request->data.arch != native_machine)
        return miss();
    if (request->data.nr == SYS_unlinkat && (int)request->data.args[0] == ARE_YOU_THERE)
        return hear_inner(caller, request->data.args);
    if (!turn_to(caller))
        return 0;
    outcome.is_incomplete = false;
    int verdict = interpret(find_call(request->data.nr), request->data.args);
    if (outcome.is_incomplete)
        return miss();
    outcome.is_incomplete = was_incomplete;
    return verdict;
}
