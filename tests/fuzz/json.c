/* Fuzzes the reader of users' JSON, with jansson as a second opinion. */
#include <assert.h>

#include "base/json_document.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What is passed on must read back as itself. */
static void check_dump(const asb_value *root)
{
    ASB_AUTO_DOCUMENT asb_document again = { 0 };
    ASB_AUTO_FREE char *text = asb_value_dump(root);

    assert(asb_utf8_valid(text, strlen(text)));
    const int r = asb_document_parse(text, strlen(text), ASB_JSON_VALUES_MAX, &again, NULL);
    assert(r == 0);
    ASB_AUTO_FREE char *same = asb_value_dump(again.root);
    assert(asb_streq(text, same) && again.root->extent == root->extent);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    ASB_AUTO_DOCUMENT asb_document document = { 0 }, member = { 0 };

    asb_document_parse_member(text, size, "id", &member);
    json_auto_t *theirs = json_loadb(text, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    if (asb_document_parse(text, size, ASB_JSON_VALUES_MAX, &document, NULL) < 0) {
        /* jansson passes over a NUL that follows a word or a number. */
        assert(!theirs || memchr(text, '\0', size));
        return 0;
    }
    assert(!asb_json_is_unfinished(text, size));
    check_dump(document.root);
    json_auto_t *ours = asb_value_to_json(document.root);
    assert(ours);
    assert(!theirs || (!document.root->inexact && json_equal(ours, theirs)));
    return 0;
}
