/* Which files in /etc are as their packages installed them. dpkg and ucf record an MD5 for each. */
#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "base/path.h"
#include "provision/etc/etc.h"
#include "provision/etc/md5.h"

static int compare(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void asb_strv_sort(asb_strv *list)
{
    if (list->count > 0)
        qsort(list->items, list->count, sizeof *list->items, compare);
}

static bool is_digest(const char *text)
{
    return strspn(text, "0123456789abcdef") == ASB_MD5_HEX - 1;
}

/* Under "Conffiles:", each line is " PATH MD5", and perhaps a word such as "obsolete". */
static void read_status(char *text, asb_strv *ret)
{
    bool in_conffiles = false;
    while (text) {
        const char *line = strsep(&text, "\n");
        if (*line != ' ')
            in_conffiles = asb_streq(line, "Conffiles:");
        const char *path = asb_skip_prefix(line, " /etc/");
        if (in_conffiles && path)
            asb_strv_add(ret, path);
    }
}

/* Each line is "MD5  PATH". */
static void read_ucf(char *text, asb_strv *ret)
{
    while (text) {
        const char *line = strsep(&text, "\n");
        const char *path =
            is_digest(line) ? asb_skip_prefix(line + ASB_MD5_HEX - 1, "  /etc/") : NULL;
        if (path)
            asb_strv_printf(ret, "%s %.*s", path, ASB_MD5_HEX - 1, line);
    }
}

void asb_packaged_read(const char *status_path, const char *ucf_path, asb_strv *ret)
{
    ASB_AUTO_BUF asb_buf status = { 0 }, ucf = { 0 };
    if (asb_read_file(AT_FDCWD, status_path, 256 * ASB_MIB, &status) == 0)
        read_status(status.data, ret);
    if (asb_read_file(AT_FDCWD, ucf_path, 16 * ASB_MIB, &ucf) == 0)
        read_ucf(ucf.data, ret);
    asb_strv_sort(ret);
}

static int compare_start(const void *start, const void *item)
{
    return strncmp(start, *(const char *const *)item, strlen(start));
}

static bool has_line_starting(const asb_strv *packaged, const char *path, const char *digest)
{
    char start[PATH_MAX];
    if (packaged->count == 0 || asb_path_format(start, "%s %s", path, digest) < 0)
        return false;
    return bsearch(start, packaged->items, packaged->count, sizeof *packaged->items, compare_start);
}

bool asb_packaged_names(const asb_strv *packaged, const char *path)
{
    return has_line_starting(packaged, path, "");
}

bool asb_packaged_matches(const asb_strv *packaged, const char *path, const void *data, size_t size)
{
    char digest[ASB_MD5_HEX];
    return has_line_starting(packaged, path, asb_md5_hex(digest, data, size));
}
