/* Which writes --confine refuses. It stops mistakes, and not a program that means to get out. */

#include "listener.h"

/* Compilers need /tmp, yet projects are kept there too. So a step may change just the entries of a
 * temporary directory that it has made itself. */
static bool is_own_temporary(const char *path)
{
    char entry[2 * PATH_MAX];
    for (const char *top = NULL; (top = setting(TEMPORARY, top));) {
        if (is_within(path, top) && path[strlen(top)]) {
            *strchrnul(strcpy(entry, path) + strlen(top) + 1, '/') = 0;
            if (uses_of(entry) & CREATED || faccessat(AT_FDCWD, entry, F_OK, AT_SYMLINK_NOFOLLOW))
                return true;
        }
    }
    return false;
}

bool may_change(const char *path)
{
    if (!setting(CONFINES, NULL) || is_within_any(path, WRITABLE) || is_own_temporary(path))
        return true;
    /* Python and git do as well without these. Any other refusal may change what the command makes,
     * so it fails the step even if the command goes on. */
    bool is_optional = strstr(path, "/__pycache__") ||
                       (strstr(path, "/.git/") && !strcmp(strrchr(path, '/'), "/index.lock"));
    if (!is_optional && !outcome.failure[0]) {
        snprintf(outcome.failure, sizeof outcome.failure,
                 "--confine refused a change to %.4000s. Allow it with --sandbox_writable_path",
                 path);
        for (char *at = outcome.failure; *at; at++)
            *at = (unsigned char)*at < ' ' ? '?' : *at;
    }
    return false;
}
