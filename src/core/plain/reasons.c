#include "core/plain/reasons.h"

#include <unistd.h>

#include "base/log.h"
#include "base/report.h"
#include "core/plain/process/sandbox.h"

_Static_assert((int)FALLBACK_REASON_COUNT <= REPORT_REASONS_MAX, "the report has a group for each reason");

static const char *const texts[FALLBACK_REASON_COUNT] = {
	[FALLBACK_NONE] = "it was not busy enough to repay the move",
	[FALLBACK_NO_ANSWER] = "the peer did not answer: it does not run under shunt, or has a reason of its own",
	[FALLBACK_WRONG_USER] = "the process at the meeting place is not of the user who owns the peer's socket",
	[FALLBACK_DESCRIPTORS] = "descriptors are short; raise the limit with 'ulimit -n'",
	[FALLBACK_MEMORY] = "memory or threads are short",
	[FALLBACK_MEMORY_CAP] = "this process reached its cap on ring memory; raise SHUNT_MEMORY",
	[FALLBACK_REFUSED] = "the system refused a call that the move needs",
	[FALLBACK_ALWAYS_IN_KERNEL] =
		"the ends met, but the reader never caught up, or a thread was always in a call on the socket",
	[FALLBACK_UNREAD] = "the peer was slow to read",
	[FALLBACK_IDLE] = "it is resting, or too quiet to repay staying on shared memory",
	[FALLBACK_HOLDERS] = "another process has held it since a fork; close it there",
	[FALLBACK_HEIRS] = "a program that inherited it may still hold it; open it with SOCK_CLOEXEC",
	[FALLBACK_POLLED_URING] = "the kernel thread of a new io_uring has yet to fall asleep",
	[FALLBACK_UNPROVEN] =
		"the peer was not found in SHUNT_DIR: it is elsewhere or behind a proxy, or the ends take no turns",
	[FALLBACK_FOLDER] = "SHUNT_DIR is missing, full or read-only, or closed to this process",
	[FALLBACK_UNTRUSTED] =
		"the peer is another user's: SHUNT_DIR must be writable by both, not by everyone, and not sticky",
	[FALLBACK_LEFT] = "one end has left shared memory: it is resting or closing, or has a reason of its own",
	[DISABLED_SETTING] = "SHUNT_PATH does not allow shm, or a setting is wrong",
	[DISABLED_REMOTE] = "the peer is on another host, or in another network namespace and SHUNT_DIR is not set",
	[DISABLED_UNKNOWN_USER] = "the peer's user has no id in this user namespace",
	[FALLBACK_VERSION] = "the peer has another version of shunt",
	[DISABLED_NO_DIAGNOSIS] =
		"the kernel cannot name the peer: it lacks tcp_diag, or the socket is bound to a device",
	[DISABLED_SMALL_BUFFERS] = "the socket could not take the ring's bytes back; raise net.core.wmem_max",
	[DISABLED_SHUT_DOWN] = "it was shut down before it was busy enough to move",
	[DISABLED_BYPASSED] = "the program also uses it by calls that go round the C library",
	[DISABLED_DAMAGED] = "its shared memory was damaged or lost, and it was reset",
	[DISABLED_FORKED] = "it is shared with a child process that shunt cannot follow",
	[DISABLED_INHERITED] = "another program inherited it",
	[DISABLED_PASSED] = "it was passed to another process",
	[DISABLED_STDIO] = "stdio uses it, or it is a standard stream",
	[DISABLED_SPLICE] = "it is used with splice, or with sendfile from something other than a plain file",
	[DISABLED_ASYNCHRONOUS] = "it is used with O_ASYNC or aio",
	[DISABLED_UNUSUAL_CALL] =
		"it is used with urgent data, control messages or another call that only the kernel serves",
	[DISABLED_OPTION] = "it has an option that acts in the kernel, such as SO_RCVLOWAT, kernel TLS or timestamps",
	[DISABLED_EPOLL] = "it is in an epoll set that is nested or shared between processes, or in more than 64",
	[DISABLED_WAITS_WITH_RDMA] = "it is waited for together with a connection over RDMA",
	[DISABLED_NO_RDMA_DEVICE] = "this host has no RDMA device that it may use with its port up, or lacks rdma-core",
	[DISABLED_RDMA_REFUSED] =
		"the peer refused RDMA: it does not name this host in SHUNT_RDMA_PEERS, or its log says why",
	[DISABLED_RDMA_IWARP] = "the route to the peer uses iWARP, which SHUNT_RDMA_PEERS does not support",
	[DISABLED_RDMA_UNREACHED] = "RDMA has no route to the peer, or its device did not answer in time",
	[DISABLED_RDMA_RESOURCES] = "RDMA was refused memory or descriptors; see 'ulimit -l' and 'ulimit -n'",
	[DISABLED_IO_URING] = "the process uses io_uring",
	[DISABLED_NAMESPACES] = "the process changed its namespaces",
	[DISABLED_FD_TABLES] = "the process's threads have separate descriptor tables",
	[DISABLED_SECCOMP] = "a seccomp filter forbids a call that the move needs",
	[DISABLED_PLUGIN] =
		"the process asked for a plug-in by RTLD_DEEPBIND or dlmopen, whose calls would go round shunt",
};

static struct stats_slot of_process;
static bool was_preloaded; /* rather than linked, or loaded by /etc/ld.so.preload */

HOT void reasons_note_connection(struct tcp_end *end, int fd, const struct sockaddr *peer, socklen_t size)
{
	if (settings()->reports || log_wanted(LOG_INFO)) {
		socklen_t room = sizeof end->peer;
		end->local = ip_address_of_socket(fd);
		if (peer)
			end->peer = ip_address_from(peer, size);
		else
			sys(SYS_getpeername, fd, &end->peer, &room);
	}
	end->is_connected = true;
}

void reasons_open_stats_slot(struct tcp_end *end, int fd)
{
	struct stats_description description;
	stats_describe(&description, FACE_SOCKET, STATS_TCP, fd, texts[end->fallback_reason]);
	if (!description.peer.any.sa_family || !stats_slot_open(&end->stats_slot, &description))
		return;
	struct stats_entry *entry = end->stats_slot.entry;
	entry->sent.bytes += end->tcp_sent - end->sent_at_fork;
	entry->sent.messages += end->early_messages[FLOW_SENT];
	entry->received.bytes += end->tcp_received - end->received_at_fork;
	entry->received.messages += end->early_messages[FLOW_RECEIVED];
}

void reasons_update_stats(struct tcp_end *end, enum fallback_reason why)
{
	stats_slot_set_path(&end->stats_slot, why ? STATS_TCP : STATS_SHM,
	                    why ? texts[why] : "the connection is busy, and both ends run under shunt on this host");
}

void reasons_show_path(struct tcp_end *end, enum fallback_reason why)
{
	char local[ADDRESS_TEXT_MAX], peer[ADDRESS_TEXT_MAX];
	bool is_passing = why == FALLBACK_NO_ANSWER || why == FALLBACK_ALWAYS_IN_KERNEL || why == FALLBACK_LEFT ||
	                  why == FALLBACK_UNPROVEN || why == DISABLED_SHUT_DOWN;
	enum log_level level = is_passing ? LOG_DEBUG : LOG_INFO;
	if (!process_is_vfork_child())
		reasons_update_stats(end, why);
	if (end->is_connected && log_wanted(level))
		log_line(level, "%s to %s path=%s%s%s", address_text(&end->local.any, local),
		         address_text(&end->peer.any, peer), why ? "tcp (not shm: " : "shm", why ? texts[why] : "",
		         why ? ")" : "");
}

static OUT_OF_LINE void add_to_report(struct tcp_end *end)
{
	uint64_t by_ring = end->ring_sent - end->replayed;
	bool has_moved = by_ring || end->ring_received;
	uint64_t tcp_sent = end->tcp_sent - end->sent_at_fork, tcp_received = end->tcp_received - end->received_at_fork;
	bool is_ancestors = end->is_inherited && !has_moved && !tcp_sent && !tcp_received;
	if (!atomic_exchange(&end->is_connected, false) || is_ancestors)
		return;
	report_count(STATS_SHM, has_moved, by_ring, end->ring_received);
	report_count(STATS_TCP, !has_moved, tcp_sent, tcp_received);
	enum fallback_reason why = end->fallback_reason;
	if (!has_moved)
		report_stayed_on_tcp(why, texts[why], &end->local, &end->peer);
}

HOT void reasons_add_to_report(struct tcp_end *end)
{
	if (settings()->reports)
		add_to_report(end);
}

static void describe_process(enum fallback_reason why)
{
	struct stats_description description;
	if (!sandbox_allows_sessions())
		return;
	stats_describe(&description, FACE_PROCESS, STATS_TCP, -1, texts[why]);
	stats_slot_open(&of_process, &description);
}

void reasons_note_setting(void)
{
	if (!stats_slot_is_open(&of_process))
		describe_process(DISABLED_SETTING);
}

void reasons_note_off(enum fallback_reason why)
{
	report_stop_counting(texts[why]);
	if (why == DISABLED_IO_URING || table_limit > 0)
		describe_process(why);
	log_line(LOG_INFO, "every connection stays on tcp from here on: %s", texts[why]);
}

void reasons_report_at_exit(void)
{
	struct tcp_end *end;
	if (!report_claim())
		return;
	for (uint32_t at = 0; (end = end_hold_next(&at)); end_release(end))
		reasons_add_to_report(end);
	report_print();
}

static bool loads_shunt(char *const environment[])
{
	for (; environment && *environment; environment++)
		if (strncmp(*environment, "LD_PRELOAD=", strlen("LD_PRELOAD=")) == 0 &&
		    strstr(*environment, "libshunt-preload"))
			return true;
	return false;
}

void shunt_plain_check_environment(const char *program, char *const environment[])
{
	int outer_errno = errno;
	if (log_wanted(LOG_WARN) && was_preloaded && !loads_shunt(environment))
		log_line(LOG_WARN, "'%s' will run without shunt, since its environment has lost LD_PRELOAD",
		         program ? program : "");
	errno = outer_errno;
}

void reasons_note_environment(void)
{
	was_preloaded = loads_shunt(environ);
}
