/* Starts Ninja, and puts `step` in place of each `/bin/sh -c` that it runs.
 *
 * Ninja logs a hash of each command, so its manifest cannot be changed. A preloaded library would
 * miss a static Ninja, and covering /bin/sh needs a namespace. So a second process, the follower,
 * traces the tool with ptrace. It lets go of each command at once, which leaves gdb and strace
 * free to work there. */

#include "listener.h"

#include <elf.h>
#include <poll.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

/* Each calls execve with the three registers that `redirect` sets, and exits if that fails. */
#if defined(__x86_64__)
static const unsigned char exec_code[24] = {
    0xb8, SYS_execve, 0, 0, 0, 0x0f, 0x05,                   /* mov eax, execve; syscall */
    0xbf, REFUSED, 0, 0, 0, 0xb8, SYS_exit, 0, 0, 0, 0x0f, 0x05, /* mov edi; mov eax; syscall */
};
#define NEXT(r) (r).rip
#define SET_ARGUMENTS(r, a, b, c) ((r).rdi = (a), (r).rsi = (b), (r).rdx = (c))
#elif defined(__aarch64__)
/* The execve that is still returning overwrites x0, so the path waits in x3. */
static const uint32_t exec_code[6] = {
    0xaa0303e0, 0xd2800008 | SYS_execve << 5, 0xd4000001,            /* mov x0, x3; mov x8; svc */
    0xd2800000 | REFUSED << 5, 0xd2800008 | SYS_exit << 5, 0xd4000001, /* mov x0; mov x8; svc */
};
#define NEXT(r) (r).pc
#define SET_ARGUMENTS(r, a, b, c) ((r).regs[3] = (a), (r).regs[1] = (b), (r).regs[2] = (c))
#endif

ssize_t peek(pid_t pid, uint64_t address, void *into, size_t size)
{
    struct iovec ours = {into, size}, theirs = {(void *)address, size};
    return process_vm_readv(pid, &ours, 1, &theirs, 1, 0);
}

/* In other namespaces, a process may find neither this program nor the spool. */
bool shares_our_namespaces(pid_t pid)
{
    static const char *kinds[] = {"mnt", "pid", "user"};
    static char ours[COUNT(kinds)][40];
    for (size_t n = 0; n < COUNT(kinds); n++) {
        char path[40], theirs[40] = "";
        sprintf(path, "/proc/self/ns/%s", kinds[n]);
        if (!ours[n][0] && readlink(path, ours[n], sizeof ours[n] - 1) < 0)
            continue;
        sprintf(path, "/proc/%d/ns/%s", pid, kinds[n]);
        if (readlink(path, theirs, sizeof theirs - 1) < 0 || strcmp(ours[n], theirs))
            return false;
    }
    return true;
}

/* Has a shell that has yet to run its first instruction become `self step SPOOL COMMAND`. */
static bool redirect(pid_t pid, struct user_regs_struct *registers, uint64_t command, char *spool)
{
    struct { uint64_t argv[5]; char text[PATH_MAX + 64]; } block = {0};
    uint64_t at = (STACK(*registers) - sizeof block) & ~15ul, code[3];
    char *words[] = {self, "step", spool}, *end = block.text;
    for (size_t n = 0; n < COUNT(words); n++) {
        block.argv[n] = at + (end - (char *)&block);
        end = stpcpy(end, words[n]) + 1;
    }
    block.argv[3] = command;
    struct iovec ours = {&block, end - (char *)&block}, theirs = {(void *)at, ours.iov_len};
    if (process_vm_writev(pid, &ours, 1, &theirs, 1, 0) < 0)
        return false;
    memcpy(code, exec_code, sizeof code);
    for (size_t n = 0; n < COUNT(code); n++)
        if (ptrace(PTRACE_POKETEXT, pid, NEXT(*registers) + 8 * n, code[n]))
            return false;
    /* Past the count, three arguments and a NULL comes the environment. */
    SET_ARGUMENTS(*registers, block.argv[0], at, STACK(*registers) + 5 * 8);
    struct iovec all = {registers, sizeof *registers};
    return !ptrace(PTRACE_SETREGSET, pid, NT_PRSTATUS, &all);
}

/* The address of COMMAND, if the process has just become `/bin/sh -c COMMAND`. */
static uint64_t shell_command(pid_t pid, struct user_regs_struct *registers)
{
    static const char wanted[] = SHELL "\0-c";
    struct iovec all = {registers, sizeof *registers};
    uint64_t stack[4];
    char start[sizeof wanted];
    bool is_shell = !ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &all) &&
                    all.iov_len == sizeof *registers &&
                    peek(pid, STACK(*registers), stack, sizeof stack) > 0 && stack[0] == 3 &&
                    peek(pid, stack[1], start, sizeof start) > 0 &&
                    !memcmp(start, wanted, sizeof wanted);
    return is_shell ? stack[3] : 0;
}

void go_on(pid_t pid, int status, int request)
{
    long event = status >> 16, number = WSTOPSIG(status);
    if (event == PTRACE_EVENT_STOP && number != SIGTRAP)
        ptrace(PTRACE_LISTEN, pid, 0, 0); /* Ctrl-Z: it stays stopped until SIGCONT. */
    else
        ptrace(request, pid, 0, event ? 0 : number);
}

static void trace(pid_t tool, char *spool, bool is_strict)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0;) {
        if (!WIFSTOPPED(status)) {
            if (pid == tool)
                return;
            continue;
        }
        struct user_regs_struct registers;
        /* A wrapper script may start the tool itself by way of a shell. */
        bool may_be_a_step = status >> 16 == PTRACE_EVENT_EXEC && pid != tool;
        uint64_t command = may_be_a_step ? shell_command(pid, &registers) : 0;
        if (command) {
            bool is_ours = shares_our_namespaces(pid) && redirect(pid, &registers, command, spool);
            if (is_strict && !is_ours) {
                dprintf(2, "spawnfs: a command cannot be restricted, so it does not run\n");
                kill(pid, SIGKILL);
            }
            ptrace(PTRACE_DETACH, pid, 0, 0);
        } else {
            go_on(pid, status, PTRACE_CONT);
        }
    }
}

static int listener_error;

static int try_filter(void *unused)
{
    listener = install_filter(false);
    listener_error = errno;
    return unused != NULL;
}

const char *why_deaf(void)
{
    static _Alignas(16) char stack[STACK_BYTES];
    if (is_under_a_filter())
        return "nested";
    int flags = CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD;
    if (waitpid(clone(try_filter, stack + sizeof stack, flags, NULL), NULL, 0) < 0)
        return "no process could be started";
    if (listener < 0)
        return listener_error == EBUSY ? "another program already listens to this one's calls"
                                       : "seccomp's notifications are not allowed";
    struct pollfd ended = {listener, POLLIN, 0};
    poll(&ended, 1, 0);
    close(listener);
    if (!(ended.revents & POLLHUP))
        return "listening needs Linux 5.9 or later";
    return peek(getpid(), (uint64_t)&flags, &flags, 1) < 0 ? "process_vm_readv is refused" : NULL;
}

/* Writes one line to `status`: the follower's id or 0, then why there can be no listening, if so.
 * The follower holds `status` open until the tool has ended. */
void follow(int status, char *spool, bool is_strict, char **argv)
{
    pid_t tool = getpid(), follower = 0;
    int allowed[2], attached[2];
    char is_attached = 0;
    fcntl(status, F_SETFD, FD_CLOEXEC);
    const char *why = why_deaf();
    if (!why) {
        /* It is a child of spawnfs, so that the tool has none that it does not know of. */
        if (pipe2(allowed, O_CLOEXEC) || pipe2(attached, O_CLOEXEC) ||
            (follower = syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0)) < 0)
            die("cannot start the listener");
        if (!follower) {
            long options = PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                           PTRACE_O_TRACECLONE | (is_strict ? PTRACE_O_EXITKILL : 0);
            setsid();
            close(allowed[1]);
            is_attached = !read(allowed[0], &is_attached, 1) &&
                          !ptrace(PTRACE_SEIZE, tool, 0, options);
            if (write(attached[1], &is_attached, 1) == 1 && is_attached)
                trace(tool, spool, is_strict);
            _exit(0);
        }
        prctl(PR_SET_PTRACER, follower); /* Yama otherwise lets only an ancestor trace. */
        close(allowed[1]);
        close(attached[1]);
        if (read(attached[0], &is_attached, 1) != 1 || !is_attached)
            why = "ptrace is refused, or a debugger is already attached";
    }
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (dprintf(status, "%d %s\n", follower, why ? why : "") < 0 || why)
        _exit(REFUSED);
    execvp(argv[0], argv);
    die(argv[0]);
}
