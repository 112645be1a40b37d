/* The process that keeps a systemd scope in being for as long as the library's host lives. */
#pragma once

/* Writes its process id to its stream, and stays only if it then reads a byte. */
int asb_keeper_main(void);
