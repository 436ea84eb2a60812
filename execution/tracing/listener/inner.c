/* A Make that starts under a filter, as when a recipe runs a script that calls it.
 *
 * The one listener then hears all of that Make's lines. Each line's processes carry a number in
 * their soft RLIMIT_LOCKS, which Linux has not used since 2.4. Unlike ancestry, a process group or
 * the environment, it survives orphaning, `setsid` and `env -i`. */

#include "listener.h"

#include <sys/ptrace.h>
#include <sys/resource.h>

/* The number of Make itself, and the kernel's own code for "make this call again". */
enum { NOBODY = 1, RESTART = 513 };

static struct line {
    struct line *next;
    struct book *book;
    rlim_t number;
} *lines;

bool is_under_a_filter(void)
{
    return !syscall(SYS_unlinkat, ARE_YOU_THERE, "", PROBE, 0);
}

void mark_as(const char *label)
{
    struct rlimit limit;
    getrlimit(RLIMIT_LOCKS, &limit);
    limit.rlim_cur = label ? getpid() : NOBODY;
    if (!setrlimit(RLIMIT_LOCKS, &limit) && label)
        syscall(SYS_unlinkat, ARE_YOU_THERE, label, BEGIN, 0);
}

void end_inner(int status)
{
    syscall(SYS_unlinkat, ARE_YOU_THERE, "", END, status);
}

static rlim_t number_of(pid_t pid)
{
    struct rlimit limit = {RLIM_INFINITY, 0};
    prlimit(pid, RLIMIT_LOCKS, NULL, &limit);
    return limit.rlim_cur;
}

static void add_line(rlim_t number, struct book *book)
{
    struct line *new = malloc(sizeof *new);
    if (!new)
        die("cannot note a file");
    *new = (struct line){lines, book, number};
    lines = new;
}

static struct line **line_of(pid_t pid)
{
    struct line **at = &lines;
    for (rlim_t number = number_of(pid); *at && (*at)->number != number;)
        at = &(*at)->next;
    return at;
}

bool turn_to(pid_t caller)
{
    struct line *line = lines ? *line_of(caller) : NULL;
    if (line)
        turn_to_book(line->book);
    return line || !lines;
}

int hear_inner(pid_t caller, const __u64 *arguments)
{
    char label[PATH_MAX];
    struct line **at = line_of(caller), *line = *at;
    if (lines && arguments[2] == BEGIN) {
        read_text(caller, arguments[1], label);
        add_line(number_of(caller), open_book(label));
    } else if (line && line->next && arguments[2] == END) {
        turn_to_book(line->book);
        close_book(arguments[3], caller, false);
        *at = line->next;
        free(line);
    }
    return ANSWERED;
}

/* A call that is held up cannot be changed. So the process is stopped, and makes another. */
bool adopts(const struct seccomp_notif *request)
{
    char path[PATH_MAX];
    pid_t pid = request->pid;
    int status;
    if (request->data.arch != native_machine || request->data.nr != SYS_execve ||
        !setting(HOOK, NULL) || !turn_to(pid))
        return false;
    read_text(pid, request->data.args[0], path);
    if (!is_make(pid, path))
        return false;
    struct job job = {"p", (char *)label_of_book(), "spawnfs", NULL, NULL};
    if (!can_divert(pid) || ptrace(PTRACE_SEIZE, pid, 0, 0))
        return report_unfollowed(job.label), false;
    if (!lines)
        add_line(number_of(getpid()), current_book());
    ptrace(PTRACE_INTERRUPT, pid, 0, 0);
    answer(request, RESTART);
    siginfo_t stopped = {0};
    /* If it has ended instead, that is left for the listener to find. */
    waitid(P_PID, pid, &stopped, WSTOPPED | WEXITED | WNOWAIT | __WALL);
    if (stopped.si_code == CLD_TRAPPED && waitpid(pid, &status, __WALL) == pid) {
        if (!divert(pid, "make", &job, request->data.args))
            kill(pid, SIGKILL);
        ptrace(PTRACE_DETACH, pid, 0, status >> 16 ? 0 : WSTOPSIG(status));
    }
    return true;
}
