/* Runs one command's shell, and answers for it until it ends.
 *
 * This process is the one that the build tool waits for and signals. It stays as the shell's
 * parent, since Yama lets only an ancestor read a process's memory. Each step has its own, so no
 * step waits for another's answers. */

#include "listener.h"

#include <poll.h>
#include <sched.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

/* From Linux 6.6: hand the processor straight over, which makes a call five times cheaper. */
#define SET_FLAGS _IOW('!', 4, uint64_t)
enum { SYNC_WAKE_UP = 1 };

struct shell {
    char *argv[4];
    bool is_console;
    sigset_t mask;
    struct sigaction on_child;
};

static int become_shell(void *argument)
{
    struct shell *shell = argument;
    if (!shell->is_console)
        setpgid(0, 0);
    if ((listener = install_filter(setting(CONFINES, NULL))) < 0)
        die("cannot listen to a command");
    sigaction(SIGCHLD, &shell->on_child, NULL);
    sigprocmask(SIG_SETMASK, &shell->mask, NULL);
    exec_unheard(shell->argv);
    die(SHELL);
}

/* Ninja waits until all who hold the command's output have closed it, as `tee >(gzip)` needs.
 * Returns a descriptor that hangs up at that moment. */
static int await_output(void)
{
    int reader = open("/proc/self/fd/1", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    close(1);
    close(2);
    return reader;
}

static bool is_anyone_left(void)
{
    struct pollfd asked = {listener, 0, 0};
    return poll(&asked, 1, 0) < 1;
}

/* The status that the step ends with, now that its shell has ended with `status`. */
static int conclude(int status)
{
    if (outcome.wanted_a_listener && status)
        dprintf(2, "spawnfs: this command asked for a seccomp listener, and a watched command can "
                   "have none. Name its output in --unwatched\n");
    if (!outcome.failure[0])
        return status;
    dprintf(2, "spawnfs: %s\n", outcome.failure);
    outcome.failure[0] = 0;
    return status ? status : W_EXITCODE(1, 0);
}

static _Noreturn void end_with(int status)
{
    if (WIFSIGNALED(status)) {
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, WTERMSIG(status));
        prctl(PR_SET_DUMPABLE, 0); /* The shell's core file is not to be replaced by ours. */
        signal(WTERMSIG(status), SIG_DFL);
        raise(WTERMSIG(status));
        sigprocmask(SIG_UNBLOCK, &only, NULL);
    }
    _exit(WEXITSTATUS(status));
}

/* Whether spawnfs has listed the command's CRC-32 among the compiles whose headers may pass. */
static bool is_listed(const char *command)
{
    uint32_t sum = ~0u, sums[1024];
    for (const unsigned char *at = (const void *)command; *at; at++) {
        sum ^= *at;
        for (int bit = 0; bit < 8; bit++)
            sum = sum >> 1 ^ (sum & 1 ? 0xedb88320 : 0);
    }
    int list = open(setting(COMPILES, NULL), O_RDONLY | O_CLOEXEC);
    bool is_found = false;
    for (ssize_t size; !is_found && (size = read(list, sums, sizeof sums)) > 0;)
        for (size_t n = 0; n < size / sizeof *sums; n++)
            is_found |= sums[n] == ~sum;
    close(list);
    return is_found;
}

void watch_step(int spool, bool is_console, char *command)
{
    static _Alignas(16) char stack[STACK_BYTES];
    struct shell how = {.argv = {SHELL, "-c", command}, .is_console = is_console};
    struct timespec began;
    sigset_t all;
    clock_gettime(CLOCK_REALTIME_COARSE, &began);
    fcntl(spool, F_SETFD, FD_CLOEXEC);
    passes_headers = is_listed(command);
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &how.mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &how.on_child);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int status = 0;
    if ((signals = signalfd(-1, &all, SFD_CLOEXEC)) < 0)
        die("cannot listen to a command");
    /* With CLONE_FILES, the descriptor that the child gets for its filter is ours too. */
    int flags = CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD;
    pid_t tool = getppid(), shell = clone(become_shell, stack + sizeof stack, flags, &how);
    if (shell < 0)
        die("cannot start a command");
    if (listener < 0)
        _exit(REFUSED);
    ioctl(listener, SET_FLAGS, (uint64_t)SYNC_WAKE_UP);
    confined = setting(CONFINES, NULL) ? shell : 0;
    pid_t guard = post_guard();

    struct pollfd ready[] = {{listener, POLLIN, 0}, {signals, POLLIN, 0}, {-1, 0, 0}};
    bool has_ended = false;
    while (!has_ended || (ready[2].fd >= 0 && !ready[2].revents && getppid() == tool)) {
        poll(ready, COUNT(ready), has_ended ? 1000 : -1);
        if (ready[0].revents & POLLIN)
            hear_next();
        else if (ready[0].revents & POLLHUP)
            ready[0].fd = -1;
        struct signalfd_siginfo sent;
        if (!ready[1].revents || read(signals, &sent, sizeof sent) < 0)
            continue;
        /* The terminal signals a console command itself. `kill $PPID` means the build tool. */
        if (sent.ssi_signo != SIGCHLD && !is_console)
            kill(getpgid(sent.ssi_pid) == shell ? tool : -shell, sent.ssi_signo);
        bool had_ended = has_ended;
        for (int pid, its; (pid = waitpid(-1, &its, WNOHANG)) > 0;) {
            if (pid == shell)
                has_ended = true, status = conclude(its);
            else if (pid == guard)
                guard = post_guard();
        }
        if (has_ended && !had_ended && !is_console && is_anyone_left())
            ready[2].fd = await_output();
    }
    if (outcome.failure[0] && !status)
        status = W_EXITCODE(1, 0);
    confined = 0;

    char facts[100];
    hear_no_more();
    bool has_survivors = is_anyone_left();
    sprintf(facts, "%d %d %d %lld %d %d", status, !outcome.is_incomplete, passes_headers,
            began.tv_sec * 1000000000ll + began.tv_nsec, shell, outcome.last_pid);
    write_record(spool, command, facts, has_survivors);
    if (!has_survivors)
        dismiss(guard);
    end_with(status);
}

/* Sends spawnfs the command. Its reply is "watch" or "free", then the words of a program to run
 * the step in, if any, each with a NUL. Returns how many words it has put in `words`. */
static size_t ask(const char *command, char **words, size_t room)
{
    static char reply[1 << 16];
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *name = setting(SOCKET, NULL);
    strcpy(address.sun_path + 1, name);
    int line = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    size_t size = 0, count = 0;
    socklen_t length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name);
    if (connect(line, (void *)&address, length) ||
        send(line, command, strlen(command), MSG_NOSIGNAL) < 0 || shutdown(line, SHUT_WR))
        return 0;
    for (ssize_t got; (got = read(line, reply + size, sizeof reply - size)) > 0;)
        size += got;
    close(line);
    for (char *word = reply; word < reply + size; word = strchr(word, 0) + 1) {
        if (count == room || size == sizeof reply)
            return errno = E2BIG, 0;
        words[count++] = word;
    }
    return count;
}

void begin_step(const char *spool_path, char *command)
{
    int spool = open(spool_path, O_RDWR | O_APPEND);
    if (spool < 0)
        die("cannot reach the process that started this build");
    load_settings(spool);
    unsetenv("SPAWNFS_TRIED");
    /* Ninja gives every other command a process group of its own. */
    bool is_console = getpgrp() != getpid();
    if (!is_console && !setting(ASKS_ALL, NULL))
        watch_step(spool, is_console, command);

    char *words[4096] = {0}, number[12];
    size_t count = ask(command, words, COUNT(words) - 6);
    if (!count)
        die("the process that started this build did not answer");
    bool is_watched = !strcmp(words[0], "watch");
    if (is_watched && count == 1)
        watch_step(spool, is_console, command);
    sprintf(number, "%d", spool);
    char *watched[] = {self, "watch", number, is_console ? "1" : "0", command};
    char *plain[COUNT(watched)] = {SHELL, "-c", command};
    memcpy(words + count, is_watched ? watched : plain, sizeof watched);
    if (!is_watched)
        close(spool);
    execv(words[1], words + 1);
    die(words[1]);
}
