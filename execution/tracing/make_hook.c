/* A library that is loaded into each GNU Make of a build, and into nothing that Make starts.
 *
 * It puts the listener before each line of a recipe. When Make ends, it has Make print its rules,
 * as for `-p`, but into the spool. `-p` itself would show in MAKEFLAGS and in captured output, and
 * a second run of Make would repeat each `$(shell)` and remake included files. Nor would it do to
 * set `SHELL`, which changes what recipes do, or to export `$^`, which lacks rules with no recipe.
 *
 * Each frame that it appends is a kind and then items, with NULs between.
 * spawnfs/frontends/make/runs.py reads them. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <locale.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Make exports all of its names, for the sake of `load`. Only the first two are documented. */
extern void gmk_eval(const char *text, const void *place);
extern char *gmk_expand(const char *text);
extern void print_file_data_base(void);
extern int just_print_flag, question_flag, touch_flag;
extern unsigned makelevel;
extern const char *program;

/* An exported variable that holds a recipe's target. Its name is a space, so that no Makefile can
 * find it in .VARIABLES. */
#define DEFINE_TAG "override export $(subst x, ,x) = $(value @)"
#define TAG " ="
#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static char *spool, *caller, *listener, *directory, id[48];
static pid_t make;
static bool is_active;
static long long began_ns;
/* Make's arguments, the files that it has opened, and the programs that it sought in vain. */
static FILE *notes;
static char *noted;
static size_t noted_size;

static long long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000ll + now.tv_nsec;
}

__attribute__((constructor)) static void leave_no_trace(void)
{
    char *given = getenv("SPAWNFS_HOOK"), *preload = getenv("LD_PRELOAD");
    if (!given || !preload || !(given = strdup(given)))
        return;
    close(atoi(strsep(&given, " ")));
    spool = strsep(&given, " ");
    caller = strsep(&given, " ");
    listener = given;
    unsetenv("SPAWNFS_HOOK");
    if ((preload = strchr(preload, ':')))
        setenv("LD_PRELOAD", preload + 1, 1);
    else
        unsetenv("LD_PRELOAD");
}

static void put(FILE *out, const char *item)
{
    fwrite(item, strlen(item) + 1, 1, out);
}

/* Its first four bytes are room for its length. */
static void append(char *frame, size_t size)
{
    int file = open(spool, O_WRONLY | O_APPEND | O_CLOEXEC);
    memcpy(frame, &(uint32_t){size - 4}, 4);
    size = write(file, frame, size);
    close(file);
}

static void print_rules(void)
{
    static char buffer[1 << 16];
    int text = memfd_create("rules", 0);
    __fpurge(stdout);
    if (text < 0 || dup2(text, 1) < 0)
        return;
    close(2);
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    setlocale(LC_ALL, "C");
    fflush(notes);
    printf("size+make%c%s%c%lld%c%lld%c", 0, id, 0, began_ns, 0, now_ns(), 0);
    put(stdout, directory);
    put(stdout, gmk_expand("$(value MAKE_VERSION)"));
    put(stdout, gmk_expand("$(or $(value MAKECMDGOALS),$(value .DEFAULT_GOAL))"));
    fwrite(noted, noted_size, 1, stdout);
    print_file_data_base();
    fflush(stdout);
    off_t size = lseek(text, 0, SEEK_CUR);
    char *frame = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, text, 0);
    if (frame != MAP_FAILED)
        append(frame, size);
}

/* In a copy of Make, which can harm nothing: Make may be in a signal's handler. */
static void report(void)
{
    sigset_t all, before;
    if (!is_active || getpid() != make)
        return;
    is_active = false;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t copy = fork();
    if (!copy) {
        print_rules();
        _exit(0);
    }
    if (copy > 0)
        waitpid(copy, NULL, 0);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static void note_arguments(void)
{
    FILE *given = REAL(fopen)("/proc/self/cmdline", "re");
    char *word = NULL;
    for (size_t size = 0; given && getdelim(&word, &size, 0, given) > 0;)
        fprintf(notes, "a%s%c", word, 0);
    if (given)
        fclose(given);
}

static void begin(void)
{
    make = getpid();
    if (!listener || just_print_flag || question_flag || touch_flag)
        return;
    if (!(directory = getcwd(NULL, 0)) || !(notes = open_memstream(&noted, &noted_size)))
        return;
    sprintf(id, "%d-%lld", make, began_ns = now_ns());
    char frame[200];
    append(frame, snprintf(frame, sizeof frame, "size+begin%c%s%c%.100s", 0, id, 0, caller));
    note_arguments();
    gmk_eval(DEFINE_TAG, NULL);
    atexit(report);
    is_active = true;
}

/* Make takes SIGUSR1 once it has read its options and changed directory, before any makefile.
 * Which of these three calls it uses depends on how it was built. */
sighandler_t signal(int number, sighandler_t handler)
{
    if (number == SIGUSR1 && !make)
        begin();
    return REAL(signal)(number, handler);
}

int sigaction(int number, const struct sigaction *action, struct sigaction *before)
{
    if (number == SIGUSR1 && !make)
        begin();
    return REAL(sigaction)(number, action, before);
}

sighandler_t bsd_signal(int number, sighandler_t handler)
{
    return signal(number, handler);
}

/* That is how Make ends on a signal. */
int kill(pid_t pid, int number)
{
    if (pid == make)
        report();
    return syscall(SYS_kill, pid, number);
}

FILE *fopen(const char *path, const char *mode)
{
    FILE *file = REAL(fopen)(path, mode);
    struct stat status = {0};
    int error = errno;
    if (is_active && *mode != 'r') {
        fprintf(notes, "w%s%c", path, 0);
    } else if (is_active) {
        if (file)
            fstat(fileno(file), &status);
        fprintf(notes, "o%lld %s%c", status.st_mtim.tv_sec * 1000000000ll + status.st_mtim.tv_nsec,
                path, 0);
    }
    errno = error;
    return file;
}

#ifdef __GLIBC__
FILE *fopen64(const char *path, const char *mode)
{
    return fopen(path, mode);
}
#endif

/* Make asks this of each place where a line's program may be. */
int eaccess(const char *path, int mode)
{
    int result = REAL(eaccess)(path, mode), error = errno;
    if (result && is_active && strncmp(path, "/usr/", 5))
        fprintf(notes, "x%s%c", path, 0);
    errno = error;
    return result;
}

static size_t length_of(char *const *words)
{
    size_t count = 0;
    while (words[count])
        count++;
    return count;
}

/* With `env` only if it differs from the last line's. */
static void report_line(const char *kind, const char *label, const char *target, char *const *argv,
                        char **env)
{
    static uint64_t last;
    uint64_t sum = 0;
    char *frame;
    size_t size;
    FILE *out = open_memstream(&frame, &size);
    if (!out)
        return;
    fprintf(out, "size+%s%c%s%c%s%c%s%c%zu%c", kind, 0, id, 0, label, 0, target, 0, length_of(argv), 0);
    for (; *argv; argv++)
        put(out, *argv);
    for (char **each = env; *each; each++)
        for (const char *at = *each; *at; at++)
            sum = sum * 131 + *at;
    for (; sum != last && *env; env++)
        put(out, *env);
    last = sum;
    if (!fclose(out))
        append(frame, size);
    free(frame);
}

/* What to start in place of a program. It lasts until the next, as a vfork's child cannot free. */
static struct start {
    const char *path;
    char **argv, **env, role[2 * PATH_MAX], label[48], speaker[NAME_MAX + 16];
} start;

static void through_listener(char *mode, char *label, char *const *argv)
{
    char *words[] = {listener, mode, spool, start.role, label, start.speaker, (char *)start.path};
    snprintf(start.speaker, sizeof start.speaker, makelevel ? "%s[%u]" : "%s", program, makelevel);
    memcpy(start.argv, words, sizeof words);
    memcpy(start.argv + sizeof words / sizeof *words, argv, (length_of(argv) + 1) * sizeof *argv);
    start.path = listener;
}

/* Fills `start`. False if there is no memory. */
static bool plan(const char *path, char *const *argv, char *const *env)
{
    size_t words = length_of(argv) + 8, kept = 0;
    const char *target = "";
    if (!(start.argv = realloc(start.argv, (words + length_of(env) + 1) * sizeof *argv)))
        return false;
    start.path = path;
    start.env = start.argv + words;
    memcpy(start.argv, argv, (words - 7) * sizeof *argv);
    for (; *env; env++) {
        if (strncmp(*env, TAG, strlen(TAG)))
            start.env[kept++] = *env;
        else
            target = *env + strlen(TAG);
    }
    start.env[kept] = NULL;
    /* A `$(shell)` in a recipe runs while `$@` is set, and has the tag only from Make 4.4. While
     * Make waits for it, another target's next line may start. Any other `$(shell)` is no step's. */
    char *expanding = gmk_expand("$(value @)");
    bool is_a_line = *target && strcmp(target, expanding);
    if (*(target = is_a_line ? target : expanding)) {
        sprintf(start.label, "%d-%lld", make, now_ns());
        snprintf(start.role, sizeof start.role, "l%s/%s", *target == '/' ? "" : directory, target);
        report_line(is_a_line ? "line" : "shell", start.label, target, argv, start.env);
        through_listener("line", start.label, argv);
    }
    free(expanding);
    return true;
}

int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const argv[], char *const env[])
{
    if (!is_active)
        return REAL(posix_spawn)(pid, path, actions, attributes, argv, env);
    if (!plan(path, argv, env))
        return ENOMEM;
    return REAL(posix_spawn)(pid, start.path, actions, attributes, start.argv, start.env);
}

static const char *on_path(const char *name)
{
    static char path[2 * PATH_MAX];
    struct stat status;
    if (strchr(name, '/'))
        return eaccess(name, X_OK) ? NULL : name;
    for (const char *at = getenv("PATH") ?: "/bin:/usr/bin", *end;; at = end + 1) {
        end = strchrnul(at, ':');
        snprintf(path, sizeof path, "%.*s%s%s", (int)(end - at), at, end > at ? "/" : "", name);
        if (!eaccess(path, X_OK) && !stat(path, &status) && S_ISREG(status.st_mode))
            return path;
        if (!*end)
            return NULL;
    }
}

/* Some builds of Make start lines so, and each starts itself again so once it has remade a makefile. */
int execvp(const char *name, char *const argv[])
{
    const char *path = is_active ? on_path(name) : NULL;
    if (!path || !plan(path, argv, environ))
        return REAL(execvp)(name, argv);
    if (getpid() == make) {
        report();
        strcpy(start.role, "p");
        through_listener("line", caller, argv);
    }
    return execve(start.path, start.argv, start.env);
}
