/* See pages.h. None of this changes what a job can do or reach. */
#include "runner/warm/pages.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "runner/warm/python_api.h"

/*
 * fork() copies the page tables only of a mapping that has been written to, and leaves the child to
 * fault the others in again. Writing one byte back as it was makes a private mapping one of those.
 */
static int mark_as_written(uintptr_t address, size_t size, int rights)
{
    const size_t offset = address % (size_t)sysconf(_SC_PAGESIZE);
    char *start = (char *)(address - offset); /* NOLINT(performance-no-int-to-ptr) */
    /* It stays executable, since this very call runs from it. A security module may say no. */
    if (mprotect(start, offset + size, rights | PROT_WRITE) < 0)
        return 0;
    *(volatile char *)start = *start;
    return mprotect(start, offset + size, rights);
}

static int pass_on_object(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        const bool is_read_only = segment->p_type == PT_LOAD && !(segment->p_flags & PF_W);
        /* One fault brings in a smaller segment whole. */
        if (!is_read_only || segment->p_memsz < 64 * ASB_KIB)
            continue;
        const int rights = segment->p_flags & PF_X ? PROT_READ | PROT_EXEC : PROT_READ;
        if (mark_as_written(object->dlpi_addr + segment->p_vaddr, segment->p_memsz, rights) < 0)
            return -1;
    }
    return 0;
}

bool asb_pages_pass_on_code(void)
{
    return dl_iterate_phdr(pass_on_object, NULL) == 0;
}

/* Python cuts its small blocks from pools: of 4 KiB up to 3.9, and of 16 KiB since. */
enum { POOL_BYTES_MIN = 4 << 10, POOL_BYTES_MAX = 16 << 10, POOL_HEADER_BYTES_MAX = 64 };

static bool starts_pool(const void *block, size_t pool_bytes)
{
    return (uintptr_t)block % pool_bytes <= POOL_HEADER_BYTES_MAX;
}

static bool is_next_to(const char *block, const char *previous, size_t size)
{
    const uintptr_t step = (uintptr_t)block - (uintptr_t)previous;
    if (starts_pool(block, POOL_BYTES_MIN))
        return step <= 2 * size + POOL_HEADER_BYTES_MAX;
    return step <= size + 2 * sizeof(void *);
}

/*
 * Allocates blocks, and keeps them, until they come from untouched memory and so lie in a row.
 * Under an allocator of another kind they never do, and then `budget_bytes` ends it.
 */
static void fill_holes(void *(*allocate)(size_t), size_t size, size_t row_bytes,
                       size_t *budget_bytes)
{
    const char *previous = NULL;
    for (size_t row = 0; row < row_bytes && *budget_bytes >= size; *budget_bytes -= size) {
        const char *block = allocate(size);
        if (!block)
            return;
        row = is_next_to(block, previous, size) ? row + size : 0;
        previous = block;
    }
}

/* Each allocation also writes the header of its pool, so the next block is best on that page. */
static void start_new_pool(size_t size)
{
    for (size_t total = 0; total <= POOL_BYTES_MAX; total += size)
        if (starts_pool(PyObject_Malloc(size), POOL_BYTES_MAX))
            return;
}

/*
 * Imports leave the heaps full of small holes. A job whose objects went into them would copy a
 * page of the template for each, where fresh memory holds dozens to the page.
 */
void asb_pages_compact_heaps(void)
{
    enum { SMALL_STEP = 16, SMALL_MAX = 512 };
    size_t budget_bytes = 8 * ASB_MIB;
    for (size_t size = SMALL_STEP; size <= SMALL_MAX; size += SMALL_STEP) {
        fill_holes(PyObject_Malloc, size, 12 * ASB_KIB, &budget_bytes);
        start_new_pool(size);
    }
    fill_holes(malloc, 24, 96 * ASB_KIB, &budget_bytes);
}
