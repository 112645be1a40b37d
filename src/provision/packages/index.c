/* The package index that the installer may reach: PyPI, or the one in the caller's PIP_ variables.
 */
#include <netdb.h>

#include "egress/http.h"
#include "egress/ranges.h"
#include "provision/packages/packages.h"
#include "sandbox/job.h"

#define CERTIFICATES "certificates.pem"

/* A mirror often has a private address, which needs a rule of its own. The operator chose it. */
static void allow_private_addresses(asb_strv *rules, const asb_endpoint *index)
{
    const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
    struct addrinfo *list;
    char text[ASB_ENDPOINT_TEXT_SIZE];

    if (index->host.kind != ASB_HOST_NAME ||
        getaddrinfo(index->host.text, NULL, &hints, &list) != 0)
        return;
    for (const struct addrinfo *a = list; a; a = a->ai_next) {
        const asb_endpoint address = { asb_host_from_socket(a->ai_addr), index->port };
        if (asb_special_range(&address.host))
            asb_strv_add(rules, asb_endpoint_format(&address, 0, text));
    }
    freeaddrinfo(list);
}

/* It reads as pip does, which joins lines at a backslash and takes UTF-16 and UTF-32 too. */
bool asb_packages_has_credentials(const char *text, size_t size)
{
    const char *const opening = "://";
    size_t matched = 0;
    bool joining = false;

    for (size_t i = 0; i < size; i++) {
        const char c = text[i];
        if (c == '\0' || (joining && (c == '\r' || c == '\n')))
            continue;
        joining = c == '\\';
        if (joining)
            continue;
        if (opening[matched])
            matched = c == opening[matched] ? matched + 1 : c == ':';
        else if (c == '@')
            return true;
        else if (strchr("/\r\n", c))
            matched = 0;
    }
    return false;
}

static int allow_url(asb_policy *installer, asb_job *job, const char *variable, asb_span text,
                     asb_error *err)
{
    char rule[ASB_ENDPOINT_TEXT_SIZE];
    asb_url url;

    /* The URL may hold a password, so the message does not repeat it. */
    if (asb_url_parse(text, &url) < 0 ||
        !(asb_span_is(url.scheme, "https") || asb_span_is(url.scheme, "http")))
        return asb_usage(err, "give an http:// or https:// URL", "cannot use the index in %s",
                         variable);
    /* Building from source would run a stranger's code beside the password. */
    if (url.user_info.len > 0)
        asb_strv_set_env(&job->env, "PIP_ONLY_BINARY", ":all:");

    if (asb_streq(url.endpoint.host.text, "pypi.org")) {
        asb_strv_add(&installer->allow_hosts, "@pypi");
    } else {
        asb_strv_add(&installer->allow_hosts, asb_endpoint_format(&url.endpoint, 0, rule));
        allow_private_addresses(&installer->allow_hosts, &url.endpoint);
    }
    return 0;
}

/* The caller's value of a variable, which the job then has too; or "". */
static const char *pass_on(asb_job *job, const char *variable)
{
    const char *value = getenv(variable);

    if (value && *value)
        asb_strv_set_env(&job->env, variable, value);
    return value ? value : "";
}

static int allow_urls(asb_policy *installer, asb_job *job, const char *variable, asb_error *err)
{
    int r = 0;

    for (asb_span rest = asb_span_of(pass_on(job, variable)); r == 0 && rest.len > 0;) {
        asb_span url = asb_span_cut(&rest, ' ');
        if (url.len > 0)
            r = allow_url(installer, job, variable, url, err);
    }
    return r;
}

int asb_packages_allow_index(asb_policy *installer, asb_job *job, asb_error *err)
{
    const char *certificates = getenv("PIP_CERT");
    const char *more = getenv("AGENT_SANDBOX_INDEX_HOSTS");

    int r = allow_urls(installer, job, "PIP_INDEX_URL", err);
    if (r == 0 && installer->allow_hosts.count == 0)
        asb_strv_add(&installer->allow_hosts, "@pypi");
    if (r == 0)
        r = allow_urls(installer, job, "PIP_EXTRA_INDEX_URL", err);
    for (asb_span rest = asb_span_of(more ? more : ""); rest.len > 0;) {
        asb_span host = asb_span_trim(asb_span_cut(&rest, ','));
        if (host.len > 0)
            asb_strv_printf(&installer->allow_hosts, "%.*s", ASB_SPAN_ARGS(host));
    }
    pass_on(job, "PIP_TRUSTED_HOST");
    if (r == 0 && certificates && *certificates) {
        asb_strv_set_env(&job->env, "PIP_CERT", CERTIFICATES);
        r = asb_job_add_path(job, certificates, CERTIFICATES, err);
    }
    return r == 0 && (job->env.failed || installer->allow_hosts.failed) ? asb_no_memory(err) : r;
}
