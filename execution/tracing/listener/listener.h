/* spawnfs-listener hears which files each command of a build opens and changes.
 *
 *   main.c     the modes, and the settings that spawnfs leaves at the start of the spool
 *   follow.c   starts Ninja, and puts `step` in place of each `/bin/sh -c` that it runs
 *   make.c     starts Make with ../make_hook.c in it, which puts `line` before each recipe line
 *   relay.c    runs a line that calls Make, under no filter
 *   step.c     runs any other command, and answers for it until it ends
 *   inner.c    tells apart the lines of a Make that runs under a filter all the same
 *   answers.c  takes up each call, and has a guard do so when the listener cannot
 *   filter.c   which system calls the kernel holds up for an answer
 *   calls.c    what one such call means
 *   notes.c    the files that a step has used, and its record in the spool
 *   confine.c  which writes --confine refuses
 *
 * It is C because a build makes tens of thousands of these calls, and starts this once for each
 * command. ../listening.py starts it, and ../spool.py reads what it writes. */

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <sys/wait.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define REFUSED 125
#define STACK_BYTES (1 << 16)
#define SHELL "/bin/sh"
/* No descriptor has this number. Only our own listener lets `unlinkat` succeed with it. */
#define ARE_YOU_THERE (-0x5f5)

#if defined(__x86_64__)
#define STACK(registers) (registers).rsp
#elif defined(__aarch64__)
#define STACK(registers) (registers).sp
#endif

/* main.c */
enum setting {
    ASKS_ALL = 'a', CONFINES = 'c', DEAF = 'd', ASKS_FOR = 'f', COMPILES = 'h', KEPT = 'k',
    HOOK = 'm', SOCKET = 'q', SYSTEM = 's', TEMPORARY = 't', WRITABLE = 'w',
};
extern char *self, *spool_path;
extern int spool;
_Noreturn void die(const char *what);
/* The next value of this kind after `last`, which is NULL at first. */
const char *setting(enum setting kind, const char *last);
bool is_within(const char *path, const char *directory);
bool is_within_any(const char *path, enum setting kind);

/* follow.c */
_Noreturn void follow(int status, char *spool, bool is_strict, char **argv);
ssize_t peek(pid_t pid, uint64_t address, void *into, size_t size);
/* Has a traced process go on from a stop that is of no interest, with PTRACE_CONT or its like. */
void go_on(pid_t pid, int status, int request);
bool shares_our_namespaces(pid_t pid);
/* Why a step could not be heard on this host, or NULL. */
const char *why_deaf(void);

/* step.c */
enum role {
    /* Ninja's commands: in a process group of their own, or with the terminal. */
    APART = 'a', CONSOLE = 'c',
    /* Make itself, a recipe's line, and a program that a relayed line starts. */
    ROOT = 'r', LINE = 'l', PART = 'p',
};
struct job {
    /* One of `enum role`, and for Make's the file that the recipe is for. */
    char *role;
    /* What its record goes by: Ninja's command, or the id that the hook gave a line. */
    char *label;
    /* The name under which to say that the program cannot be run, such as "make[1]". */
    char *speaker;
    char *path, **argv;
};
struct signals {
    sigset_t all, mask;
    struct sigaction on_child;
};
_Noreturn void begin_step(char *command);
/* Whether spawnfs wants the job watched. It may name a program to run the job in, which this
 * process then becomes. */
bool ask(const char *question, const struct job *job, bool may_wrap);
_Noreturn void watch(const struct job *job);
_Noreturn void execute(const struct job *job);
void hold_signals(struct signals *before);
void release_signals(const struct signals *before);
/* For Make's jobs, which share its process group. */
void pass_on(const struct job *job, int number, int code, pid_t sender, pid_t tool, pid_t child);
int conclude(int status);
_Noreturn void end_with(int status);

/* make.c */
_Noreturn void lead(int status, struct job *job);
_Noreturn void begin_line(const struct job *job);
_Noreturn void become_make(const struct job *job);
/* How this process can name the file that `pid` knows as `path`. It lasts until the next call. */
const char *from_outside(pid_t pid, const char *path);
/* Whether the hook can work in the program that `pid` knows as `path`. */
bool is_make(pid_t pid, const char *path);
/* Whether the process could run this program, and reach the spool. */
bool can_divert(pid_t pid);
/* Has a process that is stopped at an `execve` run `self MODE ... PATH ARGV...` in its place. */
bool divert(pid_t pid, const char *mode, const struct job *job, const __u64 *arguments);
void report_unfollowed(const char *label);

/* relay.c */
bool calls_make(const struct job *job);
/* Returns only if ptrace is refused. */
void relay(const struct job *job, bool is_watched);

/* inner.c */
enum inner { PROBE, BEGIN, END };
bool is_under_a_filter(void);
/* These two are for the inner side. `label` is NULL for a process that is no line's. */
void mark_as(const char *label);
void end_inner(int status);
/* And these for the listener's. False if the caller's accesses belong to no line. */
bool turn_to(pid_t caller);
int hear_inner(pid_t caller, const __u64 *arguments);
/* Whether it has answered the call, to put the hook in a Make that is about to start. */
bool adopts(const struct seccomp_notif *request);

/* answers.c */
extern int listener, signals;
/* The shell's id, for as long as it must not run on without us. */
extern pid_t confined;
void answer(const struct seccomp_notif *call, int verdict);
void hear_next(void);
void hear_no_more(void);
pid_t post_guard(void);
void dismiss(pid_t guard);

/* filter.c */
enum action {
    OPEN, OPEN_HOW, CREATE, EXECUTE, REMOVE, RENAME, LINK, MAKE, MAKE_DIRECTORY, TOUCH, LOCK,
    RING, LISTEN, ALTER, ALTER_LINK,
};
struct call {
    int number;
    enum action action;
    /* Which arguments hold a directory's descriptor and a path, or -1. A call with two paths has
     * its source first. */
    signed char at, path, second_at, second_path;
};
extern const uint32_t native_machine;
extern bool lost_privileges, passes_headers;
const struct call *find_call(int number);
/* Puts the calling process under the filter. Returns the descriptor on which it will ask. */
int install_filter(bool confines);
/* An `execve` that the filter lets pass, for when nobody answers yet. */
void exec_unheard(const char *path, char **argv);

/* calls.c */
struct outcome {
    bool is_incomplete, wanted_a_listener;
    pid_t last_pid;
    /* Why the step must fail, whatever its exit code. */
    char failure[PATH_MAX + 200];
};
extern struct outcome outcome;
/* 0 to let the call go on, ANSWERED for it to return 0 at once, or an errno to fail with. */
#define ANSWERED (-1)
int hear(const struct seccomp_notif *request);
/* Empty for an address that the kernel will refuse too. */
void read_text(pid_t pid, uint64_t address, char text[PATH_MAX]);
/* The verdict on a call that cannot be heard. */
int miss(void);

/* notes.c */
enum use {
    READ = 1 << 0, MISSED = 1 << 1, LISTED = 1 << 2, SEARCHED = 1 << 3, FOLLOWED = 1 << 4,
    WRITTEN = 1 << 5, REMOVED = 1 << 6, CREATED = 1 << 7, REREAD = 1 << 8, LOCKED = 1 << 9,
    /* The rest stay in this program. */
    OPENED_TO_WRITE = 1 << 10, EXCLUSIVE = 1 << 11, PRIVATE = 1 << 12,
    CHANGED = WRITTEN | REMOVED | CREATED,
};
/* Later notes go to the book that was opened or turned to last. */
struct book *open_book(const char *label);
void turn_to_book(struct book *book);
struct book *current_book(void);
const char *label_of_book(void);
/* `before` is the file's status, for OPENED_TO_WRITE. */
void note(pid_t pid, const char *path, unsigned uses, const struct stat *before);
unsigned uses_of(const char *path);
void note_listing(pid_t pid, const char *path, bool is_absolute);
/* Call before each open that is no listing. `name` is what it opens. */
void settle_listings(pid_t pid, const char *name);
/* Appends the book to the spool, and frees it. `first` is the id of the step's first process. */
void close_book(int status, pid_t first, bool has_survivors);

/* confine.c */
bool may_change(const char *path);
