/* Comparing contents. */
#include "provision/snapshots/compare.h"

#include "base/io.h"
#include "core/wire/frame.h"

enum { BLOCK = 64 << 10 };

static off_t next_data(int fd, off_t at, off_t size)
{
    const off_t found = lseek(fd, at, SEEK_DATA);
    if (found >= 0)
        return found;
    return errno == ENXIO ? size : at;
}

static bool same_bytes(int a_fd, int b_fd, off_t size)
{
    ASB_AUTO_FREE char *blocks = malloc((size_t)2 * BLOCK);
    if (!blocks)
        return false;
    for (off_t at = 0;;) {
        /* A hole that both have may be terabytes long. */
        const off_t in_a = next_data(a_fd, at, size), in_b = next_data(b_fd, at, size);
        at = ASB_MIN(in_a, in_b);
        if (at >= size)
            return true;
        const ssize_t got = pread(a_fd, blocks, BLOCK, at);
        if (got <= 0 || pread(b_fd, blocks + BLOCK, BLOCK, at) != got)
            return false;
        if (memcmp(blocks, blocks + BLOCK, (size_t)got) != 0)
            return false;
        at += got;
    }
}

static bool same_link(const asb_tree_entry *a, const asb_tree_entry *b)
{
    char a_text[PATH_MAX], b_text[PATH_MAX];
    return asb_tree_entry_link_text(a, a_text) == 0 && asb_tree_entry_link_text(b, b_text) == 0 &&
           asb_streq(a_text, b_text);
}

bool asb_same_content(const asb_tree_entry *a, const asb_tree_entry *b)
{
    if (S_ISLNK(a->info.st_mode))
        return same_link(a, b);
    if (a->info.st_size != b->info.st_size)
        return false;
    ASB_AUTO_CLOSE int a_fd = asb_tree_entry_read(a);
    ASB_AUTO_CLOSE int b_fd = asb_tree_entry_read(b);
    return a_fd >= 0 && b_fd >= 0 && same_bytes(a_fd, b_fd, a->info.st_size);
}

/* See gitformat-index(5): versions 2 and 3, with SHA-1. Any other index is taken to differ. */
enum {
    INDEX_MAX = 64 << 20,
    INDEX_SIGNATURE = 0x44495243, /* DIRC */
    MODE_AT = 24,
    MODE_SIZE = 4,
    OBJECT_AT = 40,
    FLAGS_AT = 60,
    NAME_AT = 62,
    EXTENDED_FLAG = 0x40,
};

/* Adds all of the next entry but its times, inode, owner and size. */
static bool take_entry(asb_reader *in, asb_buf *staged)
{
    if (in->left <= NAME_AT + 2)
        return false;
    const size_t name_at = NAME_AT + (in->at[FLAGS_AT] & EXTENDED_FLAG ? 2 : 0);
    const size_t name_end = name_at + strnlen((const char *)in->at + name_at, in->left - name_at);
    const size_t size = (name_end + 8) & ~(size_t)7;
    if (size > in->left)
        return false;
    asb_buf_add(staged, in->at + MODE_AT, MODE_SIZE);
    asb_buf_add(staged, in->at + OBJECT_AT, size - OBJECT_AT);
    in->at += size;
    in->left -= size;
    return true;
}

static bool read_staged(const asb_tree_entry *index, asb_buf *staged)
{
    ASB_AUTO_BUF asb_buf bytes = { 0 };

    ASB_AUTO_CLOSE int fd = asb_tree_entry_read(index);
    if (fd < 0 || asb_read_all(fd, INDEX_MAX, &bytes) < 0)
        return false;
    asb_reader in = { (const uint8_t *)asb_buf_str(&bytes), bytes.size, false };
    const uint32_t signature = asb_get_u32(&in);
    const uint32_t version = asb_get_u32(&in);
    const uint32_t count = asb_get_u32(&in);
    if (in.failed || signature != INDEX_SIGNATURE || (version != 2 && version != 3))
        return false;
    for (uint32_t i = 0; i < count; i++)
        if (!take_entry(&in, staged))
            return false;
    return !staged->failed;
}

bool asb_same_git_index(const asb_tree_entry *a, const asb_tree_entry *b)
{
    ASB_AUTO_BUF asb_buf in_a = { 0 };
    ASB_AUTO_BUF asb_buf in_b = { 0 };

    return read_staged(a, &in_a) && read_staged(b, &in_b) && in_a.size == in_b.size &&
           memcmp(asb_buf_str(&in_a), asb_buf_str(&in_b), in_a.size) == 0;
}
