/* The functions that answer E2B's routes. */
#pragma once

#include "server/handlers.h"

/* control.c */
handler e2b_create, e2b_get, e2b_kill, e2b_connect, e2b_set_timeout, e2b_refresh;
/* listing.c */
handler e2b_list, e2b_list_snapshots;
/* snapshots.c */
handler e2b_pause, e2b_fork, e2b_create_snapshot, e2b_delete_snapshot;
/* interpreter.c */
handler e2b_execute, e2b_create_context, e2b_list_contexts, e2b_restart_context, e2b_delete_context;
/* commands.c */
handler e2b_start, e2b_follow, e2b_list_processes, e2b_send_input, e2b_stream_input, e2b_close_stdin;
handler e2b_send_signal, e2b_resize;
/* files.c */
handler e2b_health, e2b_download, e2b_upload;
/* filesystem.c */
handler e2b_stat, e2b_list_dir, e2b_make_dir, e2b_move, e2b_remove;
/* watchers.c */
handler e2b_watch, e2b_create_watcher, e2b_read_watcher, e2b_remove_watcher;
