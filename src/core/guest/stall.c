/*
 * Keeping the time for which a command waits for its caller off the command's deadline.
 *
 * A program can fill its own pipe at will, so that must buy it nothing without bound. CPU time that
 * it uses during a stall is charged as wall time. Short stalls, which a flood causes in any slow
 * reader, are paid from a fixed allowance. Only the caller can cause a long one, by not reading at
 * all, and the sandbox's lifetime ends that.
 */
#include "core/guest/stall.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "core/wire/patience.h"

/* A reader that keeps up still stalls a flood, but for less time than this. */
static const uint64_t shortest_stall_ns = 5 * ASB_MS;
static const uint64_t settle_period_ns = 50 * ASB_MS;

enum { TERMINAL_BUFFER = 4095 };

/* A pipe is full once each of its pages is in use, and writes may leave a page half empty. */
static bool is_backed_up(int fd)
{
    int waiting = 0;
    if (fd < 0 || ioctl(fd, FIONREAD, &waiting) < 0)
        return false;
    int capacity = fcntl(fd, F_GETPIPE_SZ);
    if (capacity < 0)
        capacity = TERMINAL_BUFFER;
    return waiting >= capacity / 2;
}

uint64_t guest_stall_watch(const guest *g, const guest_channel *channel, guest_stall *stall,
                           uint64_t now)
{
    const bool flowing = guest_channel_may_send(g, channel);
    if (stall->since_ns == 0 && flowing)
        return ASB_NEVER;
    if (stall->since_ns == 0)
        stall->since_ns = stall->settled_ns = now;

    const bool brief = now - stall->since_ns < shortest_stall_ns;
    if (flowing && brief) {
        stall->since_ns = 0;
        return ASB_NEVER;
    }
    if (flowing)
        return now;
    if (stall->settled_ns == stall->since_ns)
        return stall->since_ns + shortest_stall_ns;
    return stall->settled_ns + settle_period_ns;
}

uint64_t guest_stall_settle(const guest *g, const guest_channel *channel, guest_stall *stall,
                            uint64_t now, uint64_t cpu_ns)
{
    const uint64_t elapsed_ns = now - stall->settled_ns;
    const uint64_t used_ns = cpu_ns - ASB_MIN(cpu_ns, stall->cpu_ns);
    const uint64_t charged_ns = ASB_MIN(used_ns, elapsed_ns);
    const bool is_first = stall->settled_ns == stall->since_ns;
    const bool is_long = now - stall->since_ns > ASB_READER_STOPPED_NS;

    /* /proc counts in whole ticks, so what does not fit this period is carried to the next. What
     * was used before the stall has been paid for in wall time already. */
    if (is_first)
        stall->cpu_ns = cpu_ns;
    else
        stall->cpu_ns += charged_ns;
    stall->settled_ns = now;
    if (guest_channel_may_send(g, channel))
        stall->since_ns = 0;

    if (!is_backed_up(channel->source_fds[0]) && !is_backed_up(channel->source_fds[1]))
        return 0;
    const uint64_t idle_ns = elapsed_ns - charged_ns;
    if (is_long)
        return idle_ns;
    const uint64_t granted_ns = ASB_MIN(idle_ns, stall->allowance_ns);
    stall->allowance_ns -= granted_ns;
    return granted_ns;
}
