/* The router, and the handlers that it calls. */
#pragma once

#include "front/serve/server.h"

/* For asb_http_options, with the server as `userdata`. */
void asb_routes_admit(void *userdata, asb_request *request);
void asb_routes_handle(void *userdata, asb_request *request);

typedef void asb_handler(asb_server *server, asb_request *request);

asb_handler asb_serve_run, asb_serve_profiles;         /* run.c */
asb_handler asb_serve_run_code, asb_serve_run_jupyter; /* fusion/ */
asb_handler asb_serve_metrics, asb_serve_runs;         /* metrics.c */
asb_handler asb_serve_chaos, asb_serve_latency;        /* reports.c */
asb_handler asb_serve_page;                            /* page.c */

/* Whether the path is one of the page's files. */
bool asb_page_has(const char *path);

/* E2B's calls into one sandbox. The router holds it for them. */
typedef void asb_box_handler(asb_server *server, asb_request *request, asb_box *box);

/* e2b/control.c and terms.c */
asb_handler asb_e2b_create, asb_e2b_list, asb_e2b_find_template;
asb_box_handler asb_e2b_describe, asb_e2b_connect, asb_e2b_set_timeout, asb_e2b_kill;

/* e2b/pause.c, snapshots.c, samples.c and ports.c */
asb_box_handler asb_e2b_pause, asb_e2b_snapshot, asb_e2b_fork, asb_e2b_metrics;
asb_handler asb_e2b_list_snapshots, asb_e2b_delete_snapshot, asb_e2b_pass_traffic;

/* e2b/watch.c */
asb_box_handler asb_e2b_watch, asb_e2b_create_watcher, asb_e2b_read_watcher, asb_e2b_remove_watcher;

/* e2b/process.c */
asb_box_handler asb_e2b_start, asb_e2b_attach, asb_e2b_list_commands, asb_e2b_send_input,
    asb_e2b_close_stdin, asb_e2b_send_signal, asb_e2b_resize;

/* e2b/transfer.c and e2b/filesystem.c */
asb_box_handler asb_e2b_download, asb_e2b_upload;
asb_box_handler asb_e2b_stat, asb_e2b_list_dir, asb_e2b_make_dir, asb_e2b_move, asb_e2b_remove;

/* e2b/execute.c and e2b/contexts.c */
asb_box_handler asb_e2b_execute, asb_e2b_create_context, asb_e2b_list_contexts,
    asb_e2b_restart_context, asb_e2b_remove_context;
