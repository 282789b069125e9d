/* Where and how hard the suite runs. No other file reads these variables:
 *
 *   SHUNT_TEST_PATH      shm (the default), tcp, rdma, preload, or kernel for plain kernel TCP, the oracle
 *   SHUNT_TEST_ADDRESS   a numeric address of this host; 127.0.0.1
 *   SHUNT_TEST_IWARP     1 if the RDMA device at that address speaks iWARP
 *   SHUNT_TEST_FULL      1 for the long counts
 *   SHUNT_TEST_DIVISOR   divides every count, for slow hosts
 *   SHUNT_TEST_PATIENCE  multiplies every deadline, for slow hosts
 *   SHUNT_TEST_SKIPS     a file of cases that this host cannot run: on each line a pattern, and then the reason
 *   SHUNT_TEST_NO_SKIPS  1 fails a case that would skip for something that this host lacks
 *   SHUNT_TEST_SEED      varies the random cases; 1
 */
#pragma once

#include <stdbool.h>

const char *test_path(void);
bool on_path(const char *path);
/* Whether the calls are libc's and must give kernel TCP's results: on the paths "kernel" and "preload". */
bool on_kernel(void);
bool on_preload(void);
/* Whether the path "rdma" runs on an iWARP device. */
bool on_iwarp(void);
const char *test_host(void);
unsigned test_seed(void);
/* SHUNT_TEST_SKIPS, or NULL if it is not set. */
const char *test_skips_file(void);
bool forbids_skips(void);
/* The quick or the full count, divided for a slow host; at least 1. */
int scaled(int quick, int full);
/* How many times slower than usual this host may be. */
int timeout_factor(void);
/* How long to wait for something that should happen at once. Only a failing case waits it out. */
int wait_limit_ms(void);
/* How long one whole case may take. */
int case_limit_ms(void);
