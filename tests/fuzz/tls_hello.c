/* Fuzzes the reader of TLS server names. */
#include "base/util.h"
#include "egress/tls.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    asb_host name;
    asb_tls_hello whole = asb_tls_read_hello(data, size, &name);
    asb_tls_hello half = asb_tls_read_hello(data, size / 2, &name);

    /* The proxy acts on the first verdict, so later bytes must not be able to change it. */
    if (half != ASB_TLS_INCOMPLETE && half != whole)
        abort();
    return 0;
}
