/* What the guest's executable can be started as. Each takes the words after its name. */
#pragma once

/* "launch": reads a plan from descriptor 0 and builds a native sandbox around the guest. */
int guest_launch_main(int argc, char **argv);

/* "scope-holder": writes its process id to its stream, and stays only if it then reads a byte. */
int guest_scope_holder_main(int argc, char **argv);

/* "vm-host": confines a microVM's QEMU. */
int guest_vm_host_main(int argc, char **argv);

/* "gvisor-stage BUNDLE RUNSC ARG...": merges a root's layers, and becomes runsc. */
int guest_gvisor_stage_main(int argc, char **argv);

/* "gvisor-seed drop|keep [SEED FOLDER]...": copies each, drops its capabilities or keeps them, and
 * becomes the guest. */
int guest_gvisor_seed_main(int argc, char **argv);

/* Started as /init: the first process of a microVM. */
int guest_vm_init_main(int argc, char **argv);
