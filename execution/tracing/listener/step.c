/* Runs one command, and answers for it until it ends.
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

/* From Linux 6.6: hand the processor straight over, which makes a call five times cheaper. */
#define SET_FLAGS _IOW('!', 4, uint64_t)
enum { SYNC_WAKE_UP = 1 };

struct start {
    const struct job *job;
    bool is_filtered;
    struct signals before;
};

static bool is_heard_from_outside;

void hold_signals(struct signals *before)
{
    sigfillset(&before->all);
    sigprocmask(SIG_SETMASK, &before->all, &before->mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &before->on_child);
}

void release_signals(const struct signals *before)
{
    sigaction(SIGCHLD, &before->on_child, NULL);
    sigprocmask(SIG_SETMASK, &before->mask, NULL);
}

/* As Make and the shells do it: a file that is no program is a shell script. */
void execute(const struct job *job)
{
    if (is_heard_from_outside)
        execv(job->path, job->argv);
    else
        exec_unheard(job->path, job->argv);
    if (errno == ENOEXEC) { /* The word before `argv` is `path`, in our own arguments. */
        job->argv[0] = job->path;
        job->argv[-1] = SHELL;
        exec_unheard(SHELL, job->argv - 1);
    }
    dprintf(2, "%s: %s: %s\n", job->speaker, job->argv[0], strerror(errno));
    _exit(127);
}

static int become_command(void *argument)
{
    struct start *start = argument;
    if (*start->job->role == APART)
        setpgid(0, 0);
    if (*start->job->role == PART) /* The shell's `kill -9 $!` reaches only the listener. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (start->is_filtered && (listener = install_filter(setting(CONFINES, NULL))) < 0)
        die("cannot listen to a command");
    release_signals(&start->before);
    execute(start->job);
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
    return listener >= 0 && poll(&asked, 1, 0) < 1;
}

/* The status that the step ends with, now that its shell has ended with `status`. */
int conclude(int status)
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

void end_with(int status)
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

void pass_on(const struct job *job, int number, int code, pid_t sender, pid_t tool, pid_t child)
{
    /* One that the whole group got. spawnfs repeats it if Make is slow to end. */
    static int shared;
    if (number == SIGCHLD)
        return;
    if (code == SI_USER && sender == child) /* `kill $PPID` */
        kill(tool, number);
    else if (code == SI_USER && (sender == tool || *job->role == PART))
        kill(child, *job->role == ROOT && number == shared ? 0 : number);
    else
        shared = number;
}

/* The program that a job starts with is no call of its own. */
static void hear_start(const struct job *job)
{
    struct seccomp_notif call = {
        .pid = getpid(), .data = {SYS_execve, native_machine, 0, {(uint64_t)job->path}},
    };
    lost_privileges = geteuid();
    if (hear(&call))
        end_with(conclude(0));
    lost_privileges = false;
}

void watch(const struct job *job)
{
    static _Alignas(16) char stack[STACK_BYTES];
    bool is_ninjas = *job->role == APART || *job->role == CONSOLE;
    bool is_inner = !is_ninjas && is_under_a_filter();
    struct start how = {.job = job, .is_filtered = !is_inner && !setting(DEAF, NULL)};
    struct book *own = open_book(job->label);
    outcome.is_incomplete = !how.is_filtered;
    passes_headers = is_ninjas && is_listed(job->label);
    hold_signals(&how.before);
    if ((is_heard_from_outside = is_inner))
        mark_as(job->label);
    else if (!is_ninjas && how.is_filtered)
        hear_start(job);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int status = 0;
    if ((signals = signalfd(-1, &how.before.all, SFD_CLOEXEC)) < 0)
        die("cannot listen to a command");
    /* With CLONE_FILES, the descriptor that the child gets for its filter is ours too. */
    int flags = CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD;
    pid_t tool = getppid(), shell = clone(become_command, stack + sizeof stack, flags, &how);
    if (shell < 0)
        die("cannot start a command");
    if (how.is_filtered && listener < 0)
        _exit(REFUSED);
    ioctl(listener, SET_FLAGS, (uint64_t)SYNC_WAKE_UP);
    confined = setting(CONFINES, NULL) ? shell : 0;
    pid_t guard = how.is_filtered ? post_guard() : 0;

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
        if (!is_ninjas)
            pass_on(job, sent.ssi_signo, sent.ssi_code, sent.ssi_pid, tool, shell);
        else if (sent.ssi_signo != SIGCHLD && *job->role == APART)
            kill(getpgid(sent.ssi_pid) == shell ? tool : -shell, sent.ssi_signo);
        bool had_ended = has_ended;
        for (int pid, its; (pid = waitpid(-1, &its, WNOHANG)) > 0;) {
            if (pid == shell)
                has_ended = true, status = conclude(its);
            else if (pid == guard)
                guard = post_guard();
        }
        if (has_ended && !had_ended && *job->role == APART && is_anyone_left())
            ready[2].fd = await_output();
    }
    if (outcome.failure[0] && !status)
        status = W_EXITCODE(1, 0);
    confined = 0;

    hear_no_more();
    bool has_survivors = is_anyone_left();
    turn_to_book(own);
    if (is_inner)
        end_inner(status);
    else
        close_book(status, shell, has_survivors);
    if (!has_survivors)
        dismiss(guard);
    end_with(status);
}

/* The reply is "watch" or "free", then the words of a program to run the job in, if any, each with
 * a NUL. Returns how many words it has put in `words`. */
static size_t send_question(const char *question, char **words, size_t room)
{
    static char reply[1 << 16];
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *name = setting(SOCKET, NULL);
    strcpy(address.sun_path + 1, name);
    int line = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    size_t size = 0, count = 0;
    socklen_t length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name);
    if (connect(line, (void *)&address, length) ||
        send(line, question, strlen(question), MSG_NOSIGNAL) < 0 || shutdown(line, SHUT_WR))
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

bool ask(const char *question, const struct job *job, bool may_wrap)
{
    enum { ROOM = 4096 };
    size_t given = 0;
    while (job->argv[given])
        given++;
    char **words = calloc(ROOM + 8 + given, sizeof *words), number[12];
    size_t count = words ? send_question(question, words, ROOM) : 0;
    if (!count)
        die("the process that started this build did not answer");
    bool is_watched = !strcmp(words[0], "watch");
    if (count == 1 || !may_wrap)
        return is_watched;
    sprintf(number, "%d", spool);
    char *watched[] = {self, "watch", number, job->role, job->label, job->speaker, job->path};
    if (is_watched) {
        fcntl(spool, F_SETFD, 0);
        memcpy(words + count, watched, sizeof watched);
        count += COUNT(watched);
    }
    memcpy(words + count, job->argv, given * sizeof *words);
    execv(words[1], words + 1);
    die(words[1]);
}

void begin_step(char *command)
{
    /* Ninja gives every command a process group of its own, but for those with the terminal. */
    char role[] = {getpgrp() == getpid() ? APART : CONSOLE, 0};
    char *words[] = {SHELL, SHELL, "-c", command, NULL};
    struct job job = {role, command, "spawnfs", words[0], words + 1};
    unsetenv("SPAWNFS_TRIED");
    if ((*role == APART && !setting(ASKS_ALL, NULL)) || ask(command, &job, true))
        watch(&job);
    execute(&job);
}
