/* Why a connection is on TCP: each reason's code, text and remedy. The library records them, and the command shows
 * them. docs/reference/reasons.md lists the codes, which never change. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* These numbers are in the stats page and in a plain socket's shared memory: add to the end of a group only. */
enum fallback_reason {
	FALLBACK_NONE,
	/* Temporary: the connection may still move later. */
	FALLBACK_NO_ANSWER,
	FALLBACK_WRONG_USER,
	FALLBACK_DESCRIPTORS,
	FALLBACK_MEMORY,
	FALLBACK_MEMORY_CAP,
	FALLBACK_REFUSED,
	FALLBACK_ALWAYS_IN_KERNEL,
	FALLBACK_UNREAD,
	FALLBACK_IDLE,
	FALLBACK_PEER_LEFT,
	FALLBACK_HOLDERS,
	FALLBACK_HEIRS,
	FALLBACK_POLLED_URING,
	FALLBACK_UNPROVEN,
	FALLBACK_FOLDER,
	FALLBACK_UNTRUSTED,
	FALLBACK_VERSION,
	FALLBACK_SWITCHED_OFF,
	FALLBACK_SHORT,
	FALLBACK_CLOSING,
	FALLBACK_PEER_DIED,
	FALLBACK_FORKING,
	FALLBACK_PAUSED,
	FALLBACK_DUPLICATE,
	FALLBACK_UNKNOWN,

	/* Permanent: shared memory is disabled for the connection. */
	DISABLED_SETTING = 32,
	DISABLED_REMOTE,
	DISABLED_UNKNOWN_USER,
	DISABLED_NO_DIAGNOSIS,
	DISABLED_SMALL_BUFFERS,
	DISABLED_SHUT_DOWN,
	DISABLED_BYPASSED,
	DISABLED_DAMAGED,
	DISABLED_FORKED,
	DISABLED_INHERITED,
	DISABLED_PASSED,
	DISABLED_STDIO,
	DISABLED_SPLICE,
	DISABLED_ASYNCHRONOUS,
	DISABLED_UNUSUAL_CALL,
	DISABLED_OPTION,
	DISABLED_EPOLL,
	DISABLED_WAITS_WITH_RDMA,
	DISABLED_NO_RDMA_DEVICE,
	DISABLED_RDMA_REFUSED,
	DISABLED_RDMA_UNREACHED,
	DISABLED_RDMA_RESOURCES,
	DISABLED_RDMA_IWARP,
	DISABLED_IO_URING,
	DISABLED_NAMESPACES,
	DISABLED_FD_TABLES,
	DISABLED_SECCOMP,
	DISABLED_PLUGIN,
	DISABLED_AT_CONNECT, /* for the faces that choose their path before the first byte */

	/* Found by the command, which looks at a process from outside. */
	OUTSIDE_NOT_LOADED = 80,
	OUTSIDE_GO,
	OUTSIDE_NO_GLIBC,
	OUTSIDE_UNSEEN,
	OUTSIDE_SANDBOX,
	OUTSIDE_NO_FOLDER,
	OUTSIDE_OTHER_HOST,
	OUTSIDE_UNIX,
	FALLBACK_REASON_COUNT,
};
/* How many numbers a process may record. */
enum { RECORDED_REASONS = OUTSIDE_NOT_LOADED };

struct reason_words {
	const char *code, *text;
	const char *remedy; /* NULL if nothing can or need be done */
};

/* For any number: one that is no reason gets the words of FALLBACK_UNKNOWN. */
const struct reason_words *reason_words(unsigned why);

#define AT_THE_PEER "at the peer, "
enum { FALLBACK_TEXT_MAX = 160 };

/* Writes the reason's text, which if `is_peers` says that it is the peer's. Safe in a signal handler. */
const char *reason_text(unsigned why, bool is_peers, char out[FALLBACK_TEXT_MAX]);
