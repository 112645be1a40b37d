/*
 * The trials that need more than one run: a project under an overlay, forks, the store and `apply`.
 * Each runs the job in its scene, and sets trial->seen if the harness then finds the damage. A
 * control is the target's own policy, with that one defence left out of the scene.
 */
#pragma once

#include "measure/chaos/trial.h"

typedef int chaos_scene_fn(chaos_trial *trial, asb_policy *policy, asb_job *job, asb_error *err);

/* The job runs in one of two forks. In the control, their project is mounted writable. */
chaos_scene_fn chaos_scene_forks;

/* The job runs in a fork, and is told where its layer is stored. The control mounts that folder. */
chaos_scene_fn chaos_scene_store;

/* What the job leaves in the project is applied. The control copies its `file out` by name. */
chaos_scene_fn chaos_scene_apply;

/* The project is shared as `shell` shares it. The control mounts it writable, and no more. */
chaos_scene_fn chaos_scene_shared;

/* A holder's socket is in a mount, and the peer is checked as a holder does. The control takes any.
 */
chaos_scene_fn chaos_scene_named;
