/* The rule for what is public in /etc, on an /etc and package lists of the test's own. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "provision/etc/etc.h"
#include "provision/etc/md5.h"

#define ABC "900150983cd24fb0d6963f7d28e17f72"

static char folder[] = "/tmp/asb-etc-XXXXXX";

static void put(const char *path, const char *text, mode_t mode)
{
    ASB_AUTO_CLOSE int fd = asb_create_beneath(AT_FDCWD, path, mode);
    assert_int_equal(asb_write_all(fd, text, strlen(text)), 0);
    assert_int_equal(fchmod(fd, mode), 0);
}

static void synchronise(void)
{
    ASB_AUTO_CLOSE int copy_fd = open("copy", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    assert_int_equal(asb_etc_sync("etc", "status", "hashfile", copy_fd), 0);
}

static bool has(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0;
}

static int set_up(void **state)
{
    (void)state;
    umask(022);
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder), 0);
    assert_int_equal(mkdir("copy", 0755), 0);
    put("status",
        "Package: tool\nConffiles:\n /etc/tool/a b.conf " ABC "\n /etc/tool/edited " ABC
        "\n /etc/tool/old " ABC " obsolete\n /etc/tool/private " ABC "\n /etc/closed/a " ABC
        "\n /etc/pip.conf " ABC "\nDescription: text that looks like a list\n /etc/token " ABC "\n",
        0644);
    put("hashfile", ABC "  /etc/tool/generated\n", 0644);
    static const char *const same[] = { "etc/tool/a b.conf", "etc/tool/old", "etc/tool/generated",
                                        "etc/closed/a",      "etc/pip.conf", "etc/token" };
    for (size_t i = 0; i < ASB_COUNT(same); i++)
        put(same[i], "abc", 0644);
    put("etc/tool/edited", "abc password", 0644);
    put("etc/tool/private", "abc", 0640);
    put("etc/site/key", "secret", 0644);
    put("etc/java-21/settings", "edited", 0644);
    put("etc/java-21/password", "secret", 0600);
    assert_int_equal(chmod("etc/closed", 0750), 0);
    assert_int_equal(symlink("tool/old", "etc/to-public"), 0);
    assert_int_equal(symlink("site/key", "etc/to-secret"), 0);
    assert_int_equal(symlink("/usr", "etc/to-system"), 0);
    assert_int_equal(symlink(folder, "etc/to-elsewhere"), 0);
    synchronise();
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    return asb_remove_tree(AT_FDCWD, folder);
}

static void md5_gives_the_digests_of_its_rfc(void **state)
{
    (void)state;
    char digest[ASB_MD5_HEX];
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    char digits[80];
    for (size_t i = 0; i < sizeof digits; i++)
        digits[i] = (char)('0' + (i + 1) % 10);
    assert_string_equal(asb_md5_hex(digest, NULL, 0), "d41d8cd98f00b204e9800998ecf8427e");
    assert_string_equal(asb_md5_hex(digest, letters, 62), "d174ab98d277d9f5a5611c2c9f419d9f");
    assert_string_equal(asb_md5_hex(digest, digits, 80), "57edf4a22be3c955ac49da2e2107b67a");
}

static void what_a_package_installed_comes_in(void **state)
{
    (void)state;
    static const char *const public[] = { "copy/tool/a b.conf",    "copy/tool/old",
                                          "copy/tool/generated",   "copy/to-public",
                                          "copy/java-21/settings", "copy/to-system" };
    for (size_t i = 0; i < ASB_COUNT(public); i++)
        if (!has(public[i]))
            fail_msg("%s is missing", public[i]);
}

static void what_the_host_wrote_or_closed_stays_out(void **state)
{
    (void)state;
    static const char *const private[] = {
        "copy/tool/edited", "copy/tool/private", "copy/closed",
        "copy/site",        "copy/pip.conf",     "copy/token",
        "copy/to-secret",   "copy/to-elsewhere", "copy/java-21/password",
    };
    for (size_t i = 0; i < ASB_COUNT(private); i++)
        if (has(private[i]))
            fail_msg("%s came in", private[i]);
}

static void the_copy_follows_an_edit_a_removal_and_a_change_of_kind(void **state)
{
    (void)state;
    put("etc/tool/old", "abc password", 0644);
    put("etc/tool/edited", "abc", 0644);
    assert_int_equal(asb_remove_tree(AT_FDCWD, "etc/java-21"), 0);
    assert_int_equal(symlink("/usr", "etc/java-21"), 0);
    synchronise();
    assert_false(has("copy/tool/old") || has("copy/to-public") || has("copy/java-21/settings"));
    assert_true(has("copy/tool/edited") && has("copy/java-21/bin"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(md5_gives_the_digests_of_its_rfc),
        cmocka_unit_test(what_a_package_installed_comes_in),
        cmocka_unit_test(what_the_host_wrote_or_closed_stays_out),
        cmocka_unit_test(the_copy_follows_an_edit_a_removal_and_a_change_of_kind),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
