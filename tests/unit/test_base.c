/* The base helpers that stand between hostile bytes and the host. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/sha256.h"
#include "base/text.h"
#include "core/wire/siphash.h"

static void sha256_matches_the_standards_examples(void **state)
{
    (void)state;
    const char *two_blocks = "abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq";
    char hex[ASB_SHA256_HEX];
    assert_string_equal(asb_sha256_hex(hex, "abc", 3),
                        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    assert_string_equal(asb_sha256_hex(hex, two_blocks, strlen(two_blocks)),
                        "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
}

static void siphash_matches_the_papers_example(void **state)
{
    (void)state;
    const uint8_t bytes[16] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 };
    assert_int_equal(asb_siphash(bytes, 0x0706050403020100, bytes + 8, 7), 0xa129ca6149be45e5);
}

static void escaping_leaves_nothing_for_a_terminal_to_obey(void **state)
{
    (void)state;
    const char hostile[] = "\033[2J\xc2\x9b\xff\xed\xa0\x80 žluť\n";
    char out[128];
    assert_string_equal(asb_escape(out, sizeof out, hostile, sizeof hostile - 1),
                        "\\x1b[2J\\xc2\\x9b\\xff\\xed\\xa0\\x80 žluť\\x0a");
}

static void base64_round_trips_and_refuses_rubbish(void **state)
{
    (void)state;
    const char bytes[] = "\0\xff\x10 any";
    for (size_t size = 0; size < sizeof bytes; size++) {
        ASB_AUTO_BUF asb_buf text = { 0 }, back = { 0 };
        asb_buf_add_base64(&text, bytes, size);
        assert_int_equal(asb_buf_decode_base64(&back, text.data, text.size), 0);
        assert_int_equal(back.size, size);
        assert_memory_equal(back.data, bytes, size);
    }
    ASB_AUTO_BUF asb_buf out = { 0 };
    assert_int_equal(asb_buf_decode_base64(&out, "ab!d", 4), -EINVAL);
    assert_int_equal(asb_buf_decode_base64(&out, "a", 1), -EINVAL);
}

static int make_folder(char *path)
{
    assert_non_null(mkdtemp(path));
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static void a_path_cannot_leave_its_folder(void **state)
{
    (void)state;
    char path[] = "/tmp/asb-base-XXXXXX", name[NAME_MAX + 1];
    ASB_AUTO_CLOSE int fd = make_folder(path);
    assert_int_equal(symlinkat("/etc", fd, "link"), 0);
    assert_int_equal(faccessat(fd, "link/passwd", R_OK, 0), 0); /* the control */
    assert_int_equal(asb_open_parent(fd, "link/passwd", false, name), -ELOOP);
    assert_int_equal(asb_open_parent(fd, "a/../../x", true, name), -EXDEV);
    assert_int_equal(asb_open_parent(fd, "/etc/passwd", false, name), -EXDEV);
    assert_int_equal(asb_remove_tree(AT_FDCWD, path), 0);
}

static void a_tree_deeper_than_any_path_is_removed(void **state)
{
    (void)state;
    char path[] = "/tmp/asb-base-XXXXXX";
    ASB_AUTO_CLOSE int fd = make_folder(path);
    for (int depth = 0; depth < 1200; depth++) {
        assert_int_equal(mkdirat(fd, "deep", 0700), 0);
        int next_fd = openat(fd, "deep", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        fchmod(fd, 0);
        close(ASB_TAKE(fd, next_fd));
    }
    assert_int_equal(asb_remove_tree(AT_FDCWD, path), 0);
    assert_int_equal(access(path, F_OK), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sha256_matches_the_standards_examples),
        cmocka_unit_test(siphash_matches_the_papers_example),
        cmocka_unit_test(escaping_leaves_nothing_for_a_terminal_to_obey),
        cmocka_unit_test(base64_round_trips_and_refuses_rubbish),
        cmocka_unit_test(a_path_cannot_leave_its_folder),
        cmocka_unit_test(a_tree_deeper_than_any_path_is_removed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
