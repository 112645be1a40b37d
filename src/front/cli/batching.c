/* Setting up a batch from the command line. See batching.h. */
#include "front/cli/batching.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "core/policy/reach.h"
#include "runner/cpus.h"

int asb_cli_batch_check(const asb_cli_batch *flags, const asb_cli *cli, asb_error *err)
{
    if (flags->resume && !flags->out)
        return asb_usage(err, NULL, "--resume needs --out, the file of results to finish");
    if (flags->resume && flags->force)
        return asb_usage(err, "pass one of them", "--resume keeps what --force would replace");
    if (!flags->out || asb_streq(flags->out, "-") || !cli->policy)
        return 0;
    return asb_policy_refuse_reach(cli->policy, "the results", flags->out, err);
}

int asb_cli_batch_open(const asb_cli *cli, const char *what, const char *path, asb_error *err)
{
    const bool is_stdin = asb_streq(path, "-");
    if (!is_stdin && cli->policy) {
        int r = asb_policy_refuse_links(cli->policy, what, path, err);
        if (r < 0)
            return r;
    }
    ASB_AUTO_CLOSE int fd =
        is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return asb_usage_errno(err, -errno, "cannot read '%s'", path);
    if (S_ISDIR(st.st_mode))
        return asb_usage_errno(err, -EISDIR, "cannot read '%s'", path);
    return ASB_TAKE(fd, -1);
}

/* Each running job takes several descriptors, and the usual soft limit is 1,024. */
static void allow_many_descriptors(uint64_t workers)
{
    struct rlimit limit;
    rlim_t wanted = 64 + 32 * workers;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur >= wanted)
        return;
    limit.rlim_cur = ASB_MIN(wanted, limit.rlim_max);
    setrlimit(RLIMIT_NOFILE, &limit);
}

static void cancel(void)
{
    asb_cli_interrupt(SIGTERM);
}

static asb_journal_mode mode_of(const asb_cli_batch *flags)
{
    if (flags->resume)
        return ASB_JOURNAL_RESUME;
    return flags->force ? ASB_JOURNAL_REPLACE : ASB_JOURNAL_NEW;
}

int asb_cli_batch_run(const asb_cli_batch *flags, asb_batch_options *options, asb_error *err)
{
    const char *out = flags->out;
    if (out && asb_streq(out, "-") && !flags->resume)
        out = NULL;
    options->workers = flags->workers > 0 ? (unsigned)flags->workers : asb_usable_cpus();
    options->cancel = cancel;
    options->quiet = flags->quiet;
    options->shares_terminal = !out && !flags->discard;
    allow_many_descriptors(options->workers);

    int r = asb_journal_open(flags->discard ? "/dev/null" : out, mode_of(flags), options->jobs_fd,
                             &options->journal, err);
    if (r < 0)
        return r;
    r = asb_batch_run(options, err);
    int closed = asb_journal_close(options->journal, r < 0 ? NULL : err);
    if (r < 0 && out && err->hint[0] == '\0')
        asb_error_hint(err, "to finish, run the same command with --resume%s",
                       flags->force ? " in place of --force" : "");
    return r < 0 || closed == 0 ? r : closed;
}
