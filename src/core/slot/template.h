/* What a template does, whether it is a copy of the holder or an interpreter. See slot.h. */
#pragma once

#include "core/wire/message.h"

/*
 * A SOCK_SEQPACKET socket. The template sends one packet when it is ready. Each packet to it is
 * then a byte and an order socket, which only the fork reads, and the answer is the fork's pid.
 */
enum { SLOT_TEMPLATE_FD = 3, SLOT_PACKET_MAX = 64 << 10 };

/* An order is its size with these descriptors, and then the working directory and an asb_exec. */
enum { SLOT_ORDER_REPORT = 3, SLOT_ORDER_FDS };

/* Runs the job, in its fork. `report_fd` takes a guest_child_report if it cannot be started. */
typedef void slot_run_fn(const asb_exec *exec, int report_fd);

/* Forks for each request, until the guest has gone. */
_Noreturn void slot_template_serve(slot_run_fn *run);

/* For a template that was started with a start_filter: gives up what the others never had. */
int slot_template_finish(void);

/* The slot_run_fn of a template that is no interpreter. */
void slot_template_execute(const asb_exec *exec, int report_fd);
