/* Fuzzes the comparison of git's index, which a program writes, with the host's. */
#include <assert.h>

#include "base/io.h"
#include "provision/snapshots/compare.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ASB_AUTO_ENTRY asb_tree_entry whole = ASB_NO_ENTRY, half = ASB_NO_ENTRY;

    if (asb_tree_entry_adopt(asb_memfd("index", data, size), &whole) < 0 ||
        asb_tree_entry_adopt(asb_memfd("index", data, size / 2), &half) < 0)
        abort();
    /* What follows the entries is not compared, so a part that has them all is the same. */
    assert(asb_same_git_index(&half, &half) == asb_same_git_index(&half, &whole));
    return 0;
}
