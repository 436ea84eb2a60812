/* Which system calls the kernel holds up for an answer.
 *
 * A signal can fail a call that is held up, with EINTR. Programs expect that of `open`, but not of
 * `stat`, where a shell takes it to mean that the file is missing. So `stat`, `access` and
 * `readlink` always pass. They are also the most frequent. */

#include "listener.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <stddef.h>

/* Numbers that older headers lack. */
enum { SPEC_ALLOW = 4, NEW_LISTENER = 8, WAIT_KILLABLE = 32 };
enum { IO_URING_SETUP = 425, OPENAT2 = 437, FCHMODAT2 = 452 };
#define UNHEARD 0x5fa7f511

#if defined(__x86_64__)
const uint32_t native_machine = AUDIT_ARCH_X86_64;
enum { OPEN_32 = 5, OPENAT_32 = 295 };
#elif defined(__aarch64__)
const uint32_t native_machine = AUDIT_ARCH_AARCH64;
enum { OPEN_32 = 5, OPENAT_32 = 322 };
#endif

#define PATH(path) -1, path, -1, -1
#define AT(at, path) at, path, -1, -1
static const struct call calls[] = {
    {SYS_openat, OPEN, AT(0, 1)},
    {OPENAT2, OPEN_HOW, AT(0, 1)},
    {SYS_execve, EXECUTE, PATH(0)},
    {SYS_execveat, EXECUTE, AT(0, 1)},
    {SYS_unlinkat, REMOVE, AT(0, 1)},
    {SYS_renameat, RENAME, 0, 1, 2, 3},
    {SYS_renameat2, RENAME, 0, 1, 2, 3},
    {SYS_linkat, LINK, 0, 1, 2, 3},
    {SYS_symlinkat, MAKE, AT(1, 2)},
    {SYS_mknodat, MAKE, AT(0, 1)},
    {SYS_mkdirat, MAKE_DIRECTORY, AT(0, 1)},
    {SYS_truncate, TOUCH, PATH(0)},
    {SYS_utimensat, TOUCH, AT(0, 1)},
    {SYS_flock, LOCK, AT(0, -1)},
    {SYS_fcntl, LOCK, AT(0, -1)},
    {IO_URING_SETUP, RING, AT(-1, -1)},
    {SYS_seccomp, LISTEN, AT(-1, -1)},
    {SYS_fchmodat, ALTER, AT(0, 1)},
    {FCHMODAT2, ALTER, AT(0, 1)},
    {SYS_fchmod, ALTER, AT(0, -1)},
    {SYS_fchownat, ALTER, AT(0, 1)},
    {SYS_fchown, ALTER, AT(0, -1)},
    {SYS_setxattr, ALTER, PATH(0)},
    {SYS_lsetxattr, ALTER_LINK, PATH(0)},
    {SYS_fsetxattr, ALTER, AT(0, -1)},
    {SYS_removexattr, ALTER, PATH(0)},
    {SYS_lremovexattr, ALTER_LINK, PATH(0)},
    {SYS_fremovexattr, ALTER, AT(0, -1)},
#ifdef SYS_open
    {SYS_open, OPEN, PATH(0)},
    {SYS_creat, CREATE, PATH(0)},
    {SYS_unlink, REMOVE, PATH(0)},
    {SYS_rmdir, REMOVE, PATH(0)},
    {SYS_rename, RENAME, -1, 0, -1, 1},
    {SYS_link, LINK, -1, 0, -1, 1},
    {SYS_symlink, MAKE, PATH(1)},
    {SYS_mknod, MAKE, PATH(0)},
    {SYS_mkdir, MAKE_DIRECTORY, PATH(0)},
    {SYS_utime, TOUCH, PATH(0)},
    {SYS_utimes, TOUCH, PATH(0)},
    {SYS_futimesat, TOUCH, AT(0, 1)},
    {SYS_chmod, ALTER, PATH(0)},
    {SYS_chown, ALTER, PATH(0)},
    {SYS_lchown, ALTER_LINK, PATH(0)},
#endif
};

bool lost_privileges, passes_headers;
static struct sock_filter program[4 * COUNT(calls)], *end;

const struct call *find_call(int number)
{
    for (size_t n = 0; n < COUNT(calls); n++)
        if (calls[n].number == number)
            return &calls[n];
    return NULL;
}

#define LOAD(field) (*end++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, \
                                                           offsetof(struct seccomp_data, field)))
#define JUMP(test, value, yes, no) \
    (*end++ = (struct sock_filter)BPF_JUMP(BPF_JMP | (test) | BPF_K, value, yes, no))
#define RETURN(action) (*end++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action))

/* What follows a match of the call's number: perhaps a test, which skips the NOTIFY if it fails. */
static void add_verdict(const struct call *call)
{
    if (call->number == SYS_openat && passes_headers) {
        LOAD(args[2]);
        JUMP(BPF_JEQ, O_RDONLY | O_NOCTTY, 1, 0); /* In a compile, only gcc's preprocessor does. */
    } else if (call->number == SYS_execve) {
        LOAD(args[3]);
        JUMP(BPF_JEQ, UNHEARD, 1, 0);
    } else if (call->number == SYS_seccomp) {
        LOAD(args[1]);
        JUMP(BPF_JSET, NEW_LISTENER, 0, 1);
    } else if (call->number == SYS_fcntl) {
        LOAD(args[1]);
        JUMP(BPF_JEQ, F_SETLK, 3, 0);
        JUMP(BPF_JEQ, F_SETLKW, 2, 0);
        JUMP(BPF_JEQ, F_OFD_SETLK, 1, 0);
        JUMP(BPF_JEQ, F_OFD_SETLKW, 0, 1);
    } else {
        RETURN(SECCOMP_RET_USER_NOTIF);
        return;
    }
    RETURN(SECCOMP_RET_USER_NOTIF);
    RETURN(SECCOMP_RET_ALLOW);
}

/* By halves, since the kernel tries a new filter on every call's number, once for each command. */
static void add_search(const struct call **sorted, size_t count)
{
    size_t half = count / 2;
    struct sock_filter *test = end;
    if (count > 4) {
        JUMP(BPF_JGE, sorted[half]->number, 0, 0);
        add_search(sorted, half);
        test->jt = end - test - 1;
        add_search(sorted + half, count - half);
        return;
    }
    for (size_t n = 0; n < count; n++, test = end) {
        JUMP(BPF_JEQ, sorted[n]->number, 0, 0);
        add_verdict(sorted[n]);
        test->jf = end - test - 1;
    }
    RETURN(SECCOMP_RET_ALLOW);
}

static int by_number(const void *one, const void *other)
{
    return (*(const struct call **)one)->number - (*(const struct call **)other)->number;
}

int install_filter(bool confines)
{
    end = program;
    /* A 32-bit program has other numbers. Its opens are held up only to learn that it ran. */
    LOAD(arch);
    JUMP(BPF_JEQ, native_machine, 5, 0);
    LOAD(nr);
    JUMP(BPF_JEQ, OPEN_32, 1, 0);
    JUMP(BPF_JEQ, OPENAT_32, 0, 1);
    RETURN(SECCOMP_RET_USER_NOTIF);
    RETURN(SECCOMP_RET_ALLOW);
    LOAD(nr);
    const struct call *heard[COUNT(calls)];
    size_t count = 0;
    for (size_t n = 0; n < COUNT(calls); n++)
        if (confines || calls[n].action < ALTER)
            heard[count++] = &calls[n];
    qsort(heard, count, sizeof *heard, by_number);
    add_search(heard, count);

    /* SPEC_ALLOW: a filter would otherwise turn on mitigations that slow the command down.
     * WAIT_KILLABLE, from Linux 5.19: no signal fails a call once we have taken it up. */
    struct sock_fprog filter = {end - program, program};
    for (int flags = NEW_LISTENER | SPEC_ALLOW | WAIT_KILLABLE;;) {
        int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
        if (listener < 0 && errno == EINVAL && flags & WAIT_KILLABLE) {
            flags &= ~WAIT_KILLABLE;
        } else if (listener < 0 && errno == EACCES && !lost_privileges) {
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); /* Only root may filter without it. */
            lost_privileges = true;
        } else {
            return listener;
        }
    }
}

void exec_unheard(const char *path, char **argv)
{
    syscall(SYS_execve, path, argv, environ, UNHEARD);
}
