/* Measuring what closes an attack, by switching protections off. */
#pragma once

#include "measure/chaos/judge.h"

typedef chaos_finding chaos_try_fn(void *userdata, const chaos_attack *attack,
                                   const chaos_setting *setting);

/* Whether its back end can switch protections off one by one. */
bool chaos_can_ablate(const chaos_target *target);

/*
 * For an attack that `setting` blocks, adds two lists to its cell: "opens_without", the protections
 * whose removal alone lets it through, and "closed_alone_by", those that stop it with no other.
 */
void chaos_ablate(const chaos_attack *attack, const chaos_setting *setting, chaos_try_fn *try_once,
                  void *userdata, json_t *cell);
