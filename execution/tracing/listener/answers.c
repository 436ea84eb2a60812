/* Every call that is held up gets an answer, whatever becomes of the listener.
 *
 * With no listener, each call under the filter fails with ENOSYS, and a compiler server that the
 * step started would be broken for good. So a guard sleeps until the listener has gone, for any
 * reason, and then lets each call pass until the last process under the filter ends. It shares the
 * listener's memory and descriptors, and its `errno` too. */

#include "listener.h"

#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

enum { CONTINUE = 1, CLOSE_RANGE = 436, STALL_MS = 1000, RELIEF_MS = 10 };

int listener = -1, signals = -1;
pid_t confined;
static struct seccomp_notif request;
/* The guard may take up a call only while the listener is busy with another. */
enum turn { IDLE, HEARING, RELIEVED };
static _Atomic enum turn turn;
static atomic_bool is_deaf;

void answer(const struct seccomp_notif *call, int verdict)
{
    struct seccomp_notif_resp reply = {
        .id = call->id, .error = verdict > 0 ? -verdict : 0, .flags = verdict ? 0 : CONTINUE,
    };
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply); /* It fails if the caller was killed. */
}

static bool receive(struct seccomp_notif *call)
{
    memset(call, 0, sizeof *call);
    return !ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, call);
}

static bool pass_turn(enum turn from, enum turn to)
{
    return atomic_compare_exchange_strong(&turn, &from, to);
}

void hear_next(void)
{
    if (!receive(&request))
        return;
    turn = HEARING;
    int verdict = is_deaf ? 0 : hear(&request);
    for (int waits = 0; !pass_turn(HEARING, IDLE) && waits < STALL_MS; waits++)
        usleep(1000);
    if (is_deaf || verdict || !adopts(&request))
        answer(&request, is_deaf ? miss() : verdict);
}

void hear_no_more(void)
{
    turn = HEARING;
}

/* The listener looks at each file that a call names. If the step itself serves that file, as with
 * FUSE, the server's own calls must go on meanwhile. The step is then heard no further. */
static void relieve(void)
{
    struct seccomp_notif other;
    struct pollfd asked = {listener, POLLIN, 0};
    poll(&asked, 1, RELIEF_MS);
    if (!(asked.revents & POLLIN) || !pass_turn(HEARING, RELIEVED))
        return;
    if (poll(&asked, 1, 0) > 0 && asked.revents & POLLIN && receive(&other)) {
        is_deaf = true;
        answer(&other, miss());
    }
    pass_turn(RELIEVED, HEARING);
}

/* Until the parent has gone. */
static void stand_by(pid_t parent)
{
    struct pollfd woken = {signals, POLLIN, 0};
    struct signalfd_siginfo sent;
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    for (uint64_t last = 0; getppid() == parent;) {
        bool has_stalled = turn == HEARING && request.id == last;
        last = request.id;
        if (has_stalled)
            relieve();
        int patience = has_stalled ? 0 : STALL_MS;
        if (poll(&woken, 1, patience) > 0 && read(signals, &sent, sizeof sent) < 0)
            return;
    }
}

static void close_from(int first)
{
    if (syscall(CLOSE_RANGE, first, ~0u, 0))
        for (long each = first, most = sysconf(_SC_OPEN_MAX); each < most; each++)
            close(each);
}

static int guard_against(void *parent)
{
    setsid();
    stand_by((long)parent);
    if (confined) {
        kill(-confined, SIGKILL);
        kill(confined, SIGKILL);
        confined = 0;
    }
    turn = IDLE;
    listener = dup2(listener, 0);
    signals = dup2(signals, 1);
    close_from(2);
    answer(&request, 0); /* The call that its parent had taken up, if that was killed. */
    pid_t guard = chdir("/") ? -1 : post_guard();
    for (struct pollfd asked = {listener, POLLIN, 0}; !(asked.revents & (POLLHUP | POLLNVAL));)
        if (poll(&asked, 1, -1) > 0 && asked.revents & POLLIN && receive(&request))
            answer(&request, 0);
    dismiss(guard);
    return 0;
}

pid_t post_guard(void)
{
    /* A guard posts another in its turn, which must not take its stack. */
    static _Alignas(16) char stacks[2][STACK_BYTES];
    char here, *top = stacks[(uintptr_t)&here - (uintptr_t)stacks < STACK_BYTES] + STACK_BYTES;
    return clone(guard_against, top, CLONE_VM | CLONE_FILES | SIGCHLD, (void *)(long)getpid());
}

void dismiss(pid_t guard)
{
    if (guard > 0 && !kill(guard, SIGKILL))
        waitpid(guard, NULL, 0);
}
