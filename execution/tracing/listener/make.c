/* Starts Make with the hook in it, and decides how each of its recipes' lines is heard.
 *
 * A process can have one listener only, so a line that calls Make is not put under a filter: the
 * lines of that Make could then have no listeners of their own. */

#include "listener.h"

#include <elf.h>
#include <fnmatch.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#if defined(__x86_64__)
#define SET_PROGRAM(r, path, argv) ((r).rdi = (path), (r).rsi = (argv))
#elif defined(__aarch64__)
#define SET_PROGRAM(r, path, argv) ((r).regs[0] = (path), (r).regs[1] = (argv))
#endif

enum { RED_ZONE = 128, MOST_WORDS = 4096 };

const char *from_outside(pid_t pid, const char *path)
{
    static char full[PATH_MAX + 32];
    snprintf(full, sizeof full, "/proc/%d/cwd/%s", pid, path);
    return *path == '/' ? path : full;
}

bool is_make(pid_t pid, const char *path)
{
    static const char needed[] = "\0print_file_data_base";
    /* The names that a program exports are near its start. */
    static char head[1 << 16];
    if (!setting(HOOK, NULL) || !strstr(basename(path), "make"))
        return false;
    int file = open(from_outside(pid, path), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t size = read(file, head, sizeof head);
    close(file);
    return size > SELFMAG && !memcmp(head, ELFMAG, SELFMAG) && memmem(head, size, needed, sizeof needed);
}

/* The hook is named by a descriptor, as LD_PRELOAD allows no space in a path. It closes that, and
 * puts the environment back as it was. */
void become_make(const struct job *job)
{
    char *preload, *given, *earlier = getenv("LD_PRELOAD");
    int hook = open(setting(HOOK, NULL), O_RDONLY);
    if (hook < 0 ||
        asprintf(&preload, "/proc/self/fd/%d%s%s", hook, earlier ? ":" : "", earlier ? earlier : "") < 0 ||
        asprintf(&given, "%d %s %s %s", hook, spool_path, job->label, self) < 0)
        die("cannot prepare Make");
    setenv("LD_PRELOAD", preload, 1);
    setenv("SPAWNFS_HOOK", given, 1);
    unsetenv("SPAWNFS_TRIED");
    if (is_under_a_filter())
        mark_as(NULL);
    execute(job);
}

void report_unfollowed(const char *label)
{
    char frame[200];
    uint32_t size = snprintf(frame + 4, sizeof frame - 4, "+unfollowed%c%.100s", 0, label);
    memcpy(frame, &size, 4);
    size = write(spool, frame, 4 + size);
}

bool can_divert(pid_t pid)
{
    char path[40];
    struct stat ours, root, process;
    char *end = path + sprintf(path, "/proc/%d/", pid);
    if (stat(path, &process) || !strcpy(end, "root") || stat(path, &root) || stat("/", &ours))
        return false;
    /* Inside a wrapper, the spool has no path. */
    return *spool_path == '/' && process.st_uid == geteuid() && root.st_ino == ours.st_ino &&
           root.st_dev == ours.st_dev && shares_our_namespaces(pid);
}

bool divert(pid_t pid, const char *mode, const struct job *job, const __u64 *arguments)
{
    static uint64_t argv[MOST_WORDS];
    static char text[3 * PATH_MAX];
    char role[PATH_MAX + 2], label[100];
    snprintf(role, sizeof role, "%c%s", PART, job->role + 1);
    snprintf(label, sizeof label, "%s+", job->label);
    const char *words[] = {self, mode, spool_path, role, label, job->speaker};
    size_t count = COUNT(words) + 1, size = 0;
    do {
        uint64_t at = arguments[1] + 8 * (count - COUNT(words) - 1);
        if (count == MOST_WORDS || peek(pid, at, &argv[count], 8) != 8)
            return false;
    } while (argv[count++]);
    for (size_t n = 0; n < COUNT(words); n++) {
        argv[n] = size;
        size = stpcpy(text + size, words[n]) + 1 - text;
    }

    struct user_regs_struct registers;
    struct iovec all = {&registers, sizeof registers};
    if (ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &all) || all.iov_len != sizeof registers)
        return false;
    uint64_t at = (STACK(registers) - RED_ZONE - 8 * count - size) & ~15ul;
    for (size_t n = 0; n < COUNT(words); n++)
        argv[n] += at + 8 * count;
    argv[COUNT(words)] = arguments[0];
    struct iovec ours[] = {{argv, 8 * count}, {text, size}}, theirs = {(void *)at, 8 * count + size};
    SET_PROGRAM(registers, argv[0], at);
    return process_vm_writev(pid, ours, COUNT(ours), &theirs, 1, 0) == (ssize_t)theirs.iov_len &&
           !ptrace(PTRACE_SETREGSET, pid, NT_PRSTATUS, &all);
}

static bool is_to_be_asked_about(const char *target)
{
    for (const char *each = NULL; (each = setting(ASKS_FOR, each));)
        if (!fnmatch(each, basename(target), 0))
            return true;
    return setting(ASKS_ALL, NULL);
}

void begin_line(const struct job *job)
{
    const char *target = job->role + 1;
    if (is_make(getpid(), job->path)) {
        open_book(job->label);
        close_book(0, 0, false);
        become_make(job);
    }
    bool is_inner = is_under_a_filter(), relays = !is_inner && calls_make(job);
    bool is_watched = !is_to_be_asked_about(target) || ask(target, job, !is_inner && !relays);
    if (relays)
        relay(job, is_watched);
    if (relays && is_to_be_asked_about(target))
        ask(target, job, true);
    if (is_watched)
        watch(job);
    execute(job);
}

/* Writes one line to `status`, as `follow` does, and holds that open until Make has ended. */
void lead(int status, struct job *job)
{
    const char *why = setting(DEAF, NULL) ? NULL : why_deaf();
    fcntl(status, F_SETFD, FD_CLOEXEC);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (dprintf(status, "0 %s\n", why ? why : "") < 0 || why)
        _exit(REFUSED);
    job->label = "top";
    relay(job, false);
    execute(job);
}
