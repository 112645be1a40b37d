/* Any bytes as an interpreter's output: the outcome must always be whole JSON. */
#include <assert.h>

#include "sandbox/cells/cell.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void gather(void *cell, int tag, const char *body, size_t size)
{
    asb_cell_add(cell, ASB_STDOUT, tag, body, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    if (asb_policy_new("agent", &policy, NULL) < 0)
        abort();
    policy->output_bytes = 16; /* so that short inputs get cut too */
    asb_job job = ASB_JOB_EMPTY;
    ASB_AUTO(asb_cell_free) asb_cell cell;
    asb_cell_init(&cell, policy, &job);

    asb_splitter splitter = { 0 };
    memset(splitter.marker, 'M', sizeof splitter.marker);
    asb_splitter_feed(&splitter, data, size / 2, gather, &cell);
    asb_splitter_feed(&splitter, data + size / 2, size - size / 2, gather, &cell);
    asb_buf_free(&splitter.held);

    ASB_AUTO_RESULT asb_result *result = asb_cell_finish(&cell);
    ASB_AUTO_FREE char *text = asb_cell_to_json(&cell, result);
    json_auto_t *outcome = json_loads(text, JSON_ALLOW_NUL, NULL);
    assert(json_is_string(json_object_get(outcome, "stdout")));
    return 0;
}
