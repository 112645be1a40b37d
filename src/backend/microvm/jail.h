/*
 * The native sandbox that QEMU runs in, as the one command of an ordinary guest. It is always
 * hardened, whatever the policy of the program inside the machine.
 */
#pragma once

#include "backend/backend.h"
#include "backend/microvm/boot.h"
#include "backend/microvm/qemu.h"

/* QEMU's user in its sandbox. Files that it owns keep this number inside the machine. */
enum { ASB_JAIL_ID = 100000 };

typedef struct {
    bool started;
    asb_link link;
    char program[PATH_MAX];
} asb_jail;

/*
 * Starts QEMU with `stream_fd` as the machine's port and the nodes of `shared` in its root. `jail`
 * starts zeroed, and must be closed after a failure too.
 */
int asb_jail_start(asb_jail *jail, const asb_policy *policy, const asb_machine *machine,
                   const asb_boot_files *boot, const asb_root *shared, int stream_fd,
                   asb_error *err);

/* Says why QEMU ended or could not start, if it did. */
void asb_jail_explain(asb_jail *jail, asb_error *err);

void asb_jail_close(asb_jail *jail);
