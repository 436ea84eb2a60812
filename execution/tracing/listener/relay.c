/* Runs a line that calls Make, such as `cd lib && $(MAKE) && cp libx.a ..`, under no filter.
 *
 * Its shell is heard through ptrace, which is slow, but a shell does little itself. Each program
 * that it starts is let go: Make with the hook in it, and any other with a listener of its own. */

#include "listener.h"

#include <ctype.h>
#include <sys/ptrace.h>

/* From Linux 5.3. Older C libraries lack it. */
enum { GET_SYSCALL_INFO = 0x420e, ENTRY = 1 };
struct call_info {
    uint32_t when : 8, : 24, machine;
    uint64_t next, stack, number, arguments[6];
};

/* A guess, on which only speed depends: inner.c hears a Make that this overlooks. */
bool calls_make(const struct job *job)
{
    const char *name = basename(job->path), *end = strchr(name, 0);
    if (strcmp(name, "env") && (end - name < 2 || strcmp(end - 2, "sh")))
        return false;
    for (char **word = job->argv + 1; *word; word++)
        for (const char *at = *word; (at = strcasestr(at, "make")); at++)
            if (strchr(" \t\n;)}\"'", at[4]) && (at == *word || at[-1] == 'g' || !isalnum(at[-1])))
                return true;
    return false;
}

static bool can_run(pid_t pid, const char *path)
{
    struct stat status;
    path = from_outside(pid, path);
    return !stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK);
}

/* For a process that is about to make a call, or has made one. False to let it go. */
static bool keeps(pid_t pid, const struct job *job, bool is_watched)
{
    struct call_info info = {0};
    char path[PATH_MAX];
    if (syscall(SYS_ptrace, GET_SYSCALL_INFO, pid, sizeof info, &info) < 0 || info.when != ENTRY)
        return true;
    struct seccomp_notif call = {.pid = pid, .data = {info.number, info.machine, 0, {0}}};
    memcpy(call.data.args, info.arguments, sizeof info.arguments);
    const struct call *known = find_call(info.number);
    if (!known || info.machine != native_machine)
        return true;
    /* The first program is started by this one, with `exec_unheard`. */
    if (info.number == SYS_execve && info.arguments[0] != (uint64_t)job->path) {
        read_text(pid, info.arguments[0], path);
        bool starts_make = is_make(pid, path);
        /* What spawnfs took for Make may be a script, which gets to it by any route. */
        if (can_run(pid, path) && (starts_make || *job->role != ROOT)) {
            const char *mode = starts_make ? "make" : is_watched ? "line" : NULL;
            if (mode && !(can_divert(pid) && divert(pid, mode, job, call.data.args)))
                report_unfollowed(job->label);
            return false;
        }
    }
    /* The shell's locks are never asked for, and it uses `fcntl` for much else. */
    bool is_heard = known->number != SYS_fcntl && (known->action < ALTER || setting(CONFINES, NULL));
    if (is_watched && is_heard && hear(&call) > 0)
        kill(pid, SIGKILL);
    return true;
}

static void resume(pid_t pid, int status, const struct job *job, bool is_watched)
{
    if (WSTOPSIG(status) == (SIGTRAP | 0x80))
        ptrace(keeps(pid, job, is_watched) ? PTRACE_SYSCALL : PTRACE_DETACH, pid, 0, 0);
    else
        go_on(pid, status, PTRACE_SYSCALL);
}

/* Its id, or 0 if it cannot be traced. Make itself need not be. */
static pid_t start(const struct job *job, const struct signals *before)
{
    long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK |
                   PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;
    bool starts_make = is_make(getpid(), job->path);
    int traced[2];
    char nothing;
    pid_t child = pipe2(traced, O_CLOEXEC) ? -1 : fork();
    if (child < 0)
        die("cannot start a command");
    if (!child) {
        close(traced[1]);
        if (read(traced[0], &nothing, 1) != 1)
            _exit(REFUSED);
        release_signals(before);
        (starts_make ? become_make : execute)(job);
    }
    bool goes = starts_make || (!ptrace(PTRACE_SEIZE, child, 0, options) &&
                                !ptrace(PTRACE_INTERRUPT, child, 0, 0));
    goes = goes && write(traced[1], "", 1) == 1;
    close(traced[0]);
    close(traced[1]);
    if (!goes)
        waitpid(child, NULL, 0);
    return goes ? child : 0;
}

void relay(const struct job *job, bool is_watched)
{
    struct signals before;
    siginfo_t sent;
    hold_signals(&before);
    pid_t tool = getppid(), child = start(job, &before);
    if (!child)
        return release_signals(&before);
    open_book(job->label);
    for (int status;;) {
        if (sigwaitinfo(&before.all, &sent) > 0)
            pass_on(job, sent.si_signo, sent.si_code, sent.si_pid, tool, child);
        for (pid_t pid; (pid = waitpid(-1, &status, __WALL | WNOHANG)) > 0;) {
            if (WIFSTOPPED(status)) {
                resume(pid, status, job, is_watched);
            } else if (pid == child) {
                status = conclude(status);
                if (is_watched)
                    close_book(status, child, false);
                end_with(status);
            }
        }
    }
}
