/* The files of one copy that did not arrive. */
#include "sandbox/losses.h"

#include "base/buf.h"

void asb_losses_free(asb_losses *losses)
{
    asb_strv_free(&losses->names);
    asb_strv_free(&losses->messages);
}

void asb_losses_add(asb_losses *losses, const char *name, const asb_error *why)
{
    if (losses->first.code == 0)
        losses->first = *why;
    asb_strv_add(&losses->names, name);
    asb_strv_add(&losses->messages, why->message);
}

int asb_losses_report(const asb_losses *losses, const asb_policy *policy, asb_error *err)
{
    const asb_error *first = &losses->first;
    const asb_strv *names = &losses->names;
    if (first->code == 0)
        return 0;
    if (names->count <= 1)
        return asb_error_copy(err, first);

    ASB_AUTO_BUF asb_buf text = { 0 };
    asb_buf_printf(&text, "%.300s; %zu more did not arrive", first->message, names->count - 1);
    const size_t room = sizeof first->message - 64; /* for escapes, and the end */
    size_t named = 1;
    for (; named < names->count && text.size + strlen(names->items[named]) < room; named++)
        asb_buf_printf(&text, "%s '%s'", named == 1 ? ":" : ",", names->items[named]);
    if (named < names->count) {
        asb_buf_add_str(&text, " ...");
        for (size_t i = 0; policy && i < losses->messages.count; i++)
            asb_policy_notify(policy, "warning: %s", losses->messages.items[i]);
    }
    return asb_error_of(err, first->kind, first->code, false, first->hint, "%s",
                        asb_buf_str(&text));
}
