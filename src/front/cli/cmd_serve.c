/* `agent-sandbox serve`: turns flags and files into the server's configuration, and runs it. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "base/io.h"
#include "base/text.h"
#include "core/policy/reach.h"
#include "front/cli/cli.h"
#include "front/serve/serve.h"
#include "provision/provision.h"
#include "runner/cpus.h"

enum { TOKEN_DIGITS = 40, LONGEST_TOKEN = 1024, HOUR_MS = 3600 * 1000, DEFAULT_QUEUE = 128 };

#define QUEUE_NOT_GIVEN UINT64_MAX

/* The configuration, with what it borrows. */
typedef struct {
    asb_serve_config config;
    const char *listen, *token_file, *cert_file, *key_file;
    asb_strv profiles, sources;
    asb_buf token, cert, key;
} setup;

static void free_setup(setup *given)
{
    for (size_t i = 0; i < given->config.profile_count; i++)
        asb_policy_free(given->config.profiles[i].policy);
    asb_strv_free(&given->config.server_names);
    asb_strv_free(&given->profiles);
    asb_strv_free(&given->sources);
    asb_buf_free(&given->token);
    asb_buf_free(&given->cert);
    asb_buf_free(&given->key);
}

/* A profile that nobody asked for must not keep the service from starting on its back end. */
static bool lacks_disk(const asb_policy *policy)
{
    const asb_backend *backend;
    if (!asb_policy_stores_on_disk(policy) || asb_provision_choose(policy, &backend, NULL) < 0)
        return false;
    return !asb_backend_has(backend, ASB_BACKEND_TAKES_DISK);
}

static int load_profiles(setup *given, const asb_cli *cli, asb_error *err)
{
    const bool by_default = given->profiles.count == 0;
    if (by_default) {
        asb_strv_add(&given->profiles, "hardened,agent,judge,coding");
        given->config.fusion_profile = "judge";
    }
    for (size_t i = 0; i < given->profiles.count; i++)
        for (char *rest = given->profiles.items[i], *name; (name = strsep(&rest, ","));)
            asb_strv_add(&given->sources, name);
    if (given->profiles.failed || given->sources.failed)
        return asb_no_memory(err);
    if (given->sources.count > ASB_SERVE_MOST_PROFILES)
        return asb_usage(err, NULL, "--profiles takes at most %d", ASB_SERVE_MOST_PROFILES);

    asb_serve_config *config = &given->config;
    for (size_t i = 0; i < given->sources.count; i++) {
        asb_serve_profile *profile = &config->profiles[config->profile_count++];
        profile->source = given->sources.items[i];
        int status = asb_cli_policy(cli, profile->source, &profile->policy, err);
        if (status < 0)
            return status;
        if (by_default && i > 0 && lacks_disk(profile->policy)) {
            asb_policy_free(ASB_TAKE(profile->policy, NULL));
            config->profile_count--;
            continue;
        }
        profile->lifetime_set =
            asb_strv_get_env(&cli->settings, "lifetime") || profile->policy->lifetime_ms != HOUR_MS;
        profile->workdir_set = asb_strv_get_env(&cli->settings, "workdir");
        profile->user_set =
            asb_strv_get_env(&cli->settings, "user") || profile->policy->profile_files.count > 0;
    }
    return 0;
}

static int read_flag_file(const setup *given, const char *flag, const char *path, asb_buf *out,
                          asb_error *err)
{
    for (size_t i = 0; i < given->config.profile_count; i++) {
        int refused = asb_policy_refuse_reach(given->config.profiles[i].policy, flag, path, err);
        if (refused < 0)
            return refused;
    }
    int status = asb_read_file(AT_FDCWD, path, ASB_MIB, out);
    return status < 0 ? asb_fail_errno(err, status, "cannot read %s '%s'", flag, path) : 0;
}

/* In the shape that E2B's clients insist on. */
static int make_token(setup *given, asb_error *err)
{
    char digits[TOKEN_DIGITS + 1];
    int status = asb_random_hex(digits, sizeof digits);
    if (status < 0)
        return asb_fail_errno(err, status, "cannot make a token");
    asb_buf_printf(&given->token, "e2b_%s", digits);
    given->config.token = given->token.data;
    return given->token.failed ? asb_no_memory(err) : 0;
}

static int load_token(setup *given, asb_error *err)
{
    const char *hint = "write one with: echo e2b_$(openssl rand -hex 20) > FILE";
    const char *const space = " \t\r\n";
    asb_buf *token = &given->token;
    int status = read_flag_file(given, "--token-file", given->token_file, token, err);
    if (status < 0)
        return status;
    asb_buf_drop(token, asb_skip_prefix(asb_buf_str(token), "\xef\xbb\xbf") ? 3 : 0);
    asb_buf_drop(token, strspn(asb_buf_str(token), space));
    while (token->size > 0 && strchr(space, token->data[token->size - 1]))
        asb_buf_truncate(token, token->size - 1);

    if (token->size == 0)
        return asb_fail(err, -EINVAL, hint, "--token-file '%s' is empty", given->token_file);
    for (size_t i = 0; i < token->size; i++)
        if (token->data[i] <= ' ' || token->data[i] > '~' || i == LONGEST_TOKEN)
            return asb_fail(err, -EINVAL, hint,
                            "--token-file '%s' must hold one word of ASCII, at most %d long",
                            given->token_file, LONGEST_TOKEN);
    given->config.token = token->data;
    given->config.token_given = true;
    return 0;
}

static int load_tls(setup *given, asb_error *err)
{
    if (!given->cert_file && !given->key_file)
        return 0;
    if (!given->cert_file || !given->key_file)
        return asb_usage(err, NULL, "--tls-cert and --tls-key go together");
    int status = read_flag_file(given, "--tls-cert", given->cert_file, &given->cert, err)
                     ?: read_flag_file(given, "--tls-key", given->key_file, &given->key, err);
    given->config.tls_cert = asb_buf_str(&given->cert);
    given->config.tls_key = asb_buf_str(&given->key);
    return status;
}

static int check_server_names(const asb_strv *names, asb_error *err)
{
    asb_host host;
    for (size_t i = 0; i < names->count; i++)
        if (asb_host_parse(names->items[i], strlen(names->items[i]), &host) < 0)
            return asb_usage(err, "give a bare name, such as sandbox.example.com",
                             "--server-name '%s' is not a host name", names->items[i]);
    return 0;
}

static int check_port_domain(const char *domain, asb_error *err)
{
    asb_endpoint endpoint;
    if (!domain || (asb_endpoint_parse(domain, strlen(domain), &endpoint) == 0 &&
                    endpoint.host.kind == ASB_HOST_NAME))
        return 0;
    return asb_usage(err, "give one such as sandboxes.example.net or sandboxes.example.net:8750",
                     "--port-domain '%s' is not a domain name", domain);
}

/* Returns a descriptor for the signals that stop the server. It must precede every thread. */
static int prepare_process(asb_error *err)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    signal(SIGPIPE, SIG_IGN);
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigaddset(&stop, SIGINT);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    const int fd = signalfd(-1, &stop, SFD_CLOEXEC);
    return fd < 0 ? asb_fail_errno(err, -errno, "cannot watch for signals") : fd;
}

/* The token follows '#', a part of the link that browsers send to no server. */
static void announce(const setup *given)
{
    const asb_serve_config *config = &given->config;
    asb_endpoint shown = config->address.endpoint;
    if (asb_streq(shown.host.text, "0.0.0.0") || asb_streq(shown.host.text, "::"))
        shown.host = (asb_host){ .kind = ASB_HOST_NAME, .text = "localhost" };
    char authority[ASB_ENDPOINT_TEXT_SIZE];
    if (!config->address.loopback && !config->tls_cert)
        asb_cli_say(
            "warning",
            "listening beyond loopback without TLS: the token crosses the network in the clear");
    printf("Serving at %s://%s/%s%s\n", config->tls_cert ? "https" : "http",
           asb_endpoint_format(&shown, 0, authority),
           given->token_file ? "" : "#token=", given->token_file ? "" : config->token);
    fflush(stdout);
}

/* A trainer sends a whole step's samples at once, and tries each only three times. */
static void size_queues(asb_serve_config *config)
{
    config->fusion_queue = config->queue;
    if (config->queue != QUEUE_NOT_GIVEN)
        return;
    config->queue = DEFAULT_QUEUE;
    config->fusion_queue = config->max_connections;
}

static int serve(setup *given, const asb_cli *cli, asb_error *err)
{
    asb_serve_config *config = &given->config;
    size_queues(config);
    int status = asb_address_parse(given->listen, &config->address, err)
                     ?: check_server_names(&config->server_names, err)
                     ?: check_port_domain(config->port_domain, err)
?: load_profiles(given, cli, err)
                     ?: load_tls(given, err)
                     ?: (given->token_file ? load_token(given, err) : make_token(given, err));
    if (status < 0)
        return status;
    ASB_AUTO_CLOSE int stop_fd = prepare_process(err);
    if (stop_fd < 0)
        return stop_fd;
    ASB_AUTO(asb_server_freep) asb_server *server = NULL;
    status = asb_server_start(config, &server, err);
    if (status < 0)
        return status;
    announce(given);
    asb_server_run(server, stop_fd);
    return 0;
}

/* `words` is the server's pid, then a command. See ASB_SERVE_CHILD_OF. */
static int become_child_of(char **words)
{
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == strtol(words[0], NULL, 10)) {
        words[0] = "agent-sandbox";
        execv("/proc/self/exe", words);
    }
    return 1;
}

int asb_cmd_serve(int argc, char **argv)
{
    if (argc > 3 && asb_streq(argv[1], ASB_SERVE_CHILD_OF))
        return become_child_of(argv + 2);

    ASB_AUTO(free_setup)
    setup given = {
        .listen = "127.0.0.1:8750",
        .config = { .jobs = 2 * asb_usable_cpus(),
                    .queue = QUEUE_NOT_GIVEN,
                    .max_sandboxes = 64,
                    .max_connections = 1024,
                    .max_body_bytes = 32 * ASB_MIB,
                    .max_upload_bytes = ASB_GIB,
                    .max_stored = 256,
                    .max_stored_bytes = 10 * ASB_GIB,
                    .max_lifetime_ms = HOUR_MS,
                    .header_timeout_ms = 10000,
                    .drain_timeout_ms = 25000 },
    };
    asb_serve_config *config = &given.config;
    /* clang-format off */
    const asb_flag flags[] = {
        { "listen", ASB_FLAG_TEXT, &given.listen, "HOST:PORT", "Where to listen (127.0.0.1:8750)" },
        { "token-file", ASB_FLAG_TEXT, &given.token_file, "FILE", "The token; else one is made" },
        { "tls-cert", ASB_FLAG_TEXT, &given.cert_file, "FILE", "Serve HTTPS with this PEM chain" },
        { "tls-key", ASB_FLAG_TEXT, &given.key_file, "FILE", "The certificate's PEM key" },
        { "server-name", ASB_FLAG_LIST, &config->server_names, "NAME", "A Host to answer to" },
        { "profiles", ASB_FLAG_WORDS, &given.profiles, "PROFILE...",
          "The profiles on offer, the default first (hardened agent judge coding)" },
        { "profile", ASB_FLAG_LIST, &given.profiles, "NAME|FILE", "One profile on offer" },
        { "preload", ASB_FLAG_TEXT, &config->preload, "MODULES", "Import these for warm starts" },
        { "cold", ASB_FLAG_SWITCH, &config->cold, NULL, "Start no run warm" },
        { "fresh", ASB_FLAG_SWITCH, &config->fresh, NULL, "Build every run's sandbox anew" },
        { "allow-chaos", ASB_FLAG_SWITCH, &config->allow_chaos, NULL,
          "Let the page run chaos and latency" },
        { "jobs", ASB_FLAG_NUMBER, &config->jobs, "N", "Runs at once (twice the CPUs)", 1, 4096 },
        { "queue", ASB_FLAG_NUMBER, &config->queue, "N", "Runs that may wait (128; for /run_code, --max-connections)", 0, 65536 },
        { "max-sandboxes", ASB_FLAG_NUMBER, &config->max_sandboxes, "N",
          "Open E2B sandboxes (64); 0 turns them off", 0, 65536 },
        { "max-lifetime", ASB_FLAG_DURATION, &config->max_lifetime_ms, "S",
          "The longest timeout that an E2B sandbox may ask for (3600)", 1, 24 * (uint64_t)HOUR_MS },
        { "max-stored", ASB_FLAG_NUMBER, &config->max_stored, "N",
          "Paused E2B sandboxes and snapshots together (256)", 0, 65536 },
        { "max-stored-size", ASB_FLAG_SIZE, &config->max_stored_bytes, "SIZE",
          "Store no more of them once they take this much (10g)", 1, 1048576 * ASB_GIB },
        { "max-upload", ASB_FLAG_SIZE, &config->max_upload_bytes, "SIZE",
          "The largest E2B upload that goes by way of the disk (1g)", 1, 1024 * ASB_GIB },
        { "port-domain", ASB_FLAG_TEXT, &config->port_domain, "NAME[:PORT]",
          "Offer E2B sandboxes' ports at PORT-ID.NAME" },
        { "public-ports", ASB_FLAG_SWITCH, &config->public_ports, NULL,
          "Let those be reached without the sandbox's traffic token" },
        { "max-connections", ASB_FLAG_NUMBER, &config->max_connections, "N",
          "Open connections (1024)", 1, 65536 },
        { "max-body", ASB_FLAG_SIZE, &config->max_body_bytes, "SIZE",
          "The largest request body (32m)", 1, ASB_GIB },
        { "header-timeout", ASB_FLAG_DURATION, &config->header_timeout_ms, "S",
          "The time for a request's headers to arrive (10)", 1, HOUR_MS },
        { "drain-timeout", ASB_FLAG_DURATION, &config->drain_timeout_ms, "S",
          "The time for work in hand to finish after SIGTERM (25)", 0, HOUR_MS },
        { 0 },
    };
    /* clang-format on */
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "serve [flags]",
        .about =
            "Serve sandboxes over HTTP: our own API, E2B's and SandboxFusion's, and a web page.\n"
            "The policy flags apply to every profile on offer.",
        .flags = flags,
        .profile = "hardened",
    };
    asb_error err;
    const int status = asb_cli_parse(&cli, argc, argv, &err);
    return asb_cli_exit(status ?: serve(&given, &cli, &err), &err);
}
