#include "base/fallback_reason.h"

#include <string.h>

#define KEEP_ALIVE "turn keep-alive on, or use a connection pool"
#define SHARE_A_FOLDER "name one folder in SHUNT_DIR at both ends"
#define OPEN_IT_THERE "have the process that uses it accept or open it"

static const struct reason_words table[FALLBACK_REASON_COUNT] = {
	[FALLBACK_NONE] = { "not-busy", "it has not been busy enough to repay the move", NULL },
	[FALLBACK_NO_ANSWER] = { "no-answer", "the peer did not answer, and whether it runs under shunt is not known",
	                         "run 'shunt doctor --pid' on the peer, as its user" },
	[FALLBACK_WRONG_USER] = { "wrong-user",
	                          "the process at the meeting place is not of the user who owns the peer's socket",
	                          "have the peer open its connections after it changes its user" },
	[FALLBACK_DESCRIPTORS] = { "descriptors", "descriptors are short", "raise the limit with 'ulimit -n'" },
	[FALLBACK_MEMORY] = { "memory", "memory or threads are short", "raise the limits on memory and tasks" },
	[FALLBACK_MEMORY_CAP] = { "memory-cap", "this process reached its cap on ring memory", "raise SHUNT_MEMORY" },
	[FALLBACK_REFUSED] = { "refused", "the system refused a call that the move needs",
	                       "run 'shunt doctor' with the program's rights" },
	[FALLBACK_ALWAYS_IN_KERNEL] = { "never-caught-up",
	                                "the ends met, but the reader never caught up, or a thread was always in a "
	                                "call on the socket",
	                                NULL },
	[FALLBACK_UNREAD] = { "slow-reader", "the reader was too slow for shared memory", NULL },
	[FALLBACK_IDLE] = { "resting", "it is resting, or too quiet to repay staying on shared memory", NULL },
	[FALLBACK_PEER_LEFT] = { "peer-left", "the peer left shared memory, and why is not known here",
	                         "run 'shunt stat --totals' as the peer's user" },
	[FALLBACK_HOLDERS] = { "shared-by-fork", "another process has held it since a fork", "close it there" },
	[FALLBACK_HEIRS] = { "lent", "a program that inherited it may still hold it", "open it with SOCK_CLOEXEC" },
	[FALLBACK_POLLED_URING] = { "io-uring-starting", "the kernel thread of a new io_uring has yet to fall asleep",
	                            NULL },
	[FALLBACK_UNPROVEN] = { "not-in-folder",
	                        "the peer was not found in SHUNT_DIR: it is elsewhere or behind a proxy, or the ends "
	                        "take no turns",
	                        SHARE_A_FOLDER ", or share the network namespace" },
	[FALLBACK_FOLDER] = { "bad-folder", "SHUNT_DIR is missing, full or read-only, or closed to this process",
	                      "let the program write to that folder" },
	[FALLBACK_UNTRUSTED] = { "untrusted-folder", "the peer is another user's, and SHUNT_DIR cannot vouch for it",
	                         "make SHUNT_DIR writable by both, not by everyone, and not sticky" },
	[FALLBACK_VERSION] = { "other-version", "the peer has another version of shunt", "restart the older end" },
	[FALLBACK_SWITCHED_OFF] = { "switched-off", "it was switched off by 'shunt off'", "run 'shunt on'" },
	[FALLBACK_SHORT] = { "short-lived", "it ended before it was busy enough to move", KEEP_ALIVE },
	[FALLBACK_CLOSING] = { "closing", "one end has closed it or shut it down", NULL },
	[FALLBACK_PEER_DIED] = { "peer-died", "the peer's process was killed", NULL },
	[FALLBACK_FORKING] = { "forked", "the process forked, or started another program", NULL },
	[FALLBACK_PAUSED] = { "paused", "the process changed its rights or namespaces, or loaded a plug-in", NULL },
	[FALLBACK_DUPLICATE] = { "descriptor-closed", "the program closed one of its descriptors, and kept another",
	                         NULL },
	[FALLBACK_UNKNOWN] = { "unknown", "the reason is not known", NULL },

	[DISABLED_SETTING] = { "setting", "SHUNT_PATH does not allow shm, or a setting is wrong",
	                       "run 'shunt doctor' with the program's environment" },
	[DISABLED_REMOTE] = { "elsewhere",
	                      "the peer is on another host, or in another network namespace and SHUNT_DIR is not set",
	                      "on one host, " SHARE_A_FOLDER },
	[DISABLED_UNKNOWN_USER] = { "unmapped-user", "the peer's user has no id in this user namespace",
	                            "run both ends in one user namespace" },
	[DISABLED_NO_DIAGNOSIS] = { "no-sock-diag",
	                            "the kernel cannot name the peer: its sock_diag is missing or faulty, or the "
	                            "socket is bound to a device",
	                            "load the module tcp_diag" },
	[DISABLED_SMALL_BUFFERS] = { "small-buffers", "the socket could not take the ring's bytes back",
	                             "raise net.core.wmem_max" },
	[DISABLED_SHUT_DOWN] = { "shut-down", "it was shut down before it was busy enough to move", NULL },
	[DISABLED_BYPASSED] = { "bypassed", "the program also uses it by calls that go round the C library", NULL },
	[DISABLED_DAMAGED] = { "damaged", "its shared memory was damaged or lost, and it was reset", NULL },
	[DISABLED_FORKED] = { "unseen-child", "it is shared with a child process that shunt cannot follow", NULL },
	[DISABLED_INHERITED] = { "inherited", "another program inherited it", "open it with SOCK_CLOEXEC" },
	[DISABLED_PASSED] = { "passed", "it was passed to another process", OPEN_IT_THERE },
	[DISABLED_STDIO] = { "stdio", "stdio uses it, or it is a standard stream",
	                     "run the server by itself, and not from inetd" },
	[DISABLED_SPLICE] = { "splice",
	                      "it is used with splice, or with sendfile from something other than a plain file",
	                      "turn splicing off in the program" },
	[DISABLED_ASYNCHRONOUS] = { "async", "it is used with O_ASYNC or aio", NULL },
	[DISABLED_UNUSUAL_CALL] = { "unusual-call",
	                            "it is used with urgent data, control messages or another call that only the "
	                            "kernel serves",
	                            NULL },
	[DISABLED_OPTION] = { "option",
	                      "it has an option that acts in the kernel, such as SO_RCVLOWAT, kernel TLS or timestamps",
	                      "turn that option off in the program" },
	[DISABLED_EPOLL] = { "epoll",
	                     "it is in an epoll set that is nested or shared between processes, or in more than 64, or "
	                     "was closed while in one",
	                     NULL },
	[DISABLED_WAITS_WITH_RDMA] = { "waits-with-rdma", "it is waited for together with a connection over RDMA",
	                               NULL },
	[DISABLED_NO_RDMA_DEVICE] = { "no-rdma-device",
	                              "this host has no RDMA device that it may use with its port up, or lacks "
	                              "rdma-core",
	                              "run 'shunt doctor'" },
	[DISABLED_RDMA_REFUSED] = { "rdma-refused", "the peer refused RDMA",
	                            "name this host in its SHUNT_RDMA_PEERS, or read its log" },
	[DISABLED_RDMA_UNREACHED] = { "rdma-unreached",
	                              "RDMA has no route to the peer, or its device did not answer in time",
	                              "run 'shunt doctor HOST'" },
	[DISABLED_RDMA_RESOURCES] = { "rdma-resources", "RDMA was refused memory or descriptors",
	                              "see 'ulimit -l' and 'ulimit -n'" },
	[DISABLED_RDMA_IWARP] = { "iwarp", "the route to the peer uses iWARP, which SHUNT_RDMA_PEERS does not support",
	                          NULL },
	[DISABLED_IO_URING] = { "io-uring", "the process uses io_uring", "turn io_uring off in the program" },
	[DISABLED_NAMESPACES] = { "namespaces", "the process changed its namespaces",
	                          "put 'shunt run' after the command that changes them" },
	[DISABLED_FD_TABLES] = { "descriptor-tables", "the process's threads have separate descriptor tables", NULL },
	[DISABLED_SECCOMP] = { "seccomp", "a seccomp filter forbids a call that the move needs",
	                       "run 'shunt doctor' under the same filter, and allow the calls that it names" },
	[DISABLED_PLUGIN] = { "plug-in",
	                      "the process asked for a plug-in by RTLD_DEEPBIND or dlmopen, whose calls would go round "
	                      "shunt",
	                      "give the plug-in by its full name" },
	[DISABLED_AT_CONNECT] = { "no-faster-path", "the ends had no faster path in common when they connected",
	                          "run 'shunt doctor HOST'" },

	[OUTSIDE_NOT_LOADED] = { "not-loaded", "the program does not run under shunt", "start it with 'shunt run'" },
	[OUTSIDE_GO] = { "go", "the program is written in Go, which makes its own system calls", NULL },
	[OUTSIDE_NO_GLIBC] = { "no-glibc", "the program is static, 32-bit or linked with musl, and cannot load shunt",
	                       "use a 64-bit build that is dynamically linked with glibc" },
	[OUTSIDE_UNSEEN] = { "unseen",
	                     "it is busy, but shunt does not see its calls: it came through exec, or they go round the "
	                     "C library",
	                     OPEN_IT_THERE },
	[OUTSIDE_SANDBOX] = { "sandbox", "the process has a seccomp filter, which may keep shunt out",
	                      "run 'shunt doctor' under the same filter" },
	[OUTSIDE_NO_FOLDER] = { "no-folder",
	                        "the ends are in different network namespaces, and are not known to share a folder",
	                        SHARE_A_FOLDER },
	[OUTSIDE_OTHER_HOST] = { "other-host", "no socket of the peer was found: it is on another host, or behind NAT",
	                         "on one host, " SHARE_A_FOLDER },
	[OUTSIDE_UNIX] = { "unix-socket", "it is a Unix socket, which shunt leaves to the kernel",
	                   "connect by TCP to 127.0.0.1, and measure both" },
};

const struct reason_words *reason_words(unsigned why)
{
	return &table[why < FALLBACK_REASON_COUNT && table[why].code ? why : FALLBACK_UNKNOWN];
}

const char *reason_text(unsigned why, bool is_peers, char out[FALLBACK_TEXT_MAX])
{
	char *end = stpcpy(out, is_peers ? AT_THE_PEER : "");
	*stpncpy(end, reason_words(why)->text, FALLBACK_TEXT_MAX - sizeof AT_THE_PEER) = '\0';
	return out;
}
