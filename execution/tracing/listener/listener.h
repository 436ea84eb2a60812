/* spawnfs-listener hears which files each command of a build opens and changes.
 *
 *   main.c     the modes, and the settings that spawnfs leaves at the start of the spool
 *   follow.c   starts the build tool, and puts `step` in place of each `/bin/sh -c` that it runs
 *   step.c     runs that shell, and answers for it until it ends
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

/* main.c */
enum setting {
    ASKS_ALL = 'a', CONFINES = 'c', COMPILES = 'h', KEPT = 'k', SOCKET = 'q', SYSTEM = 's',
    TEMPORARY = 't', WRITABLE = 'w',
};
extern char *self;
_Noreturn void die(const char *what);
void load_settings(int spool);
/* The next value of this kind after `last`, which is NULL at first. */
const char *setting(enum setting kind, const char *last);
bool is_within(const char *path, const char *directory);
bool is_within_any(const char *path, enum setting kind);

/* follow.c */
_Noreturn void follow(int status, char *spool, bool is_strict, char **argv);
ssize_t peek(pid_t pid, uint64_t address, void *into, size_t size);

/* step.c */
_Noreturn void begin_step(const char *spool, char *command);
_Noreturn void watch_step(int spool, bool is_console, char *command);

/* answers.c */
extern int listener, signals;
/* The shell's id, for as long as it must not run on without us. */
extern pid_t confined;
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
void exec_unheard(char **argv);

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
/* `before` is the file's status, for OPENED_TO_WRITE. */
void note(pid_t pid, const char *path, unsigned uses, const struct stat *before);
unsigned uses_of(const char *path);
void note_listing(pid_t pid, const char *path, bool is_absolute);
/* Call before each open that is no listing. `name` is what it opens. */
void settle_listings(pid_t pid, const char *name);
void write_record(int spool, const char *command, const char *facts, bool has_survivors);

/* confine.c */
bool may_change(const char *path);
