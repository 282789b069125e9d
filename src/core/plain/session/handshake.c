/* From a busy connection to a session: runs peer discovery, and decides when to try again if that fails. An end either
 * listens for its peer and tries to accept now and then, or only tries to connect to the peer's listener. */
#include "base/interruption.h"
#include "base/settings.h"
#include "core/plain/options.h"
#include "core/plain/session/budget.h"
#include "core/plain/session/pace.h"
#include "core/plain/table/holders.h"
#include "core/plain/wait/event_set.h"
#include "paths/shm/ring_budget.h"

enum {
	CALLS_BETWEEN_ACCEPTS = 16,
	ACCEPT_TRIES_MAX = 512, /* then the peer probably lacks shunt, and we only try to connect now and then */
	CALLS_BETWEEN_CONNECTS = 4096,
	CONNECTS_BEFORE_LISTENING = 64, /* or two ends that both only connect would never find each other */
};

void handshake_abandon(struct tcp_end *end)
{
	if (end->discovery.fd >= 0) {
		discovery_abandon(&end->discovery);
		budget_count_listeners(-1);
		end->has_shm_state = end->session != NULL;
	}
}

static enum fallback_reason fallback_reason_for(int error)
{
	switch (error) {
	case -ECONNREFUSED:
		return FALLBACK_NO_ANSWER;
	case -EBUSY:
		return FALLBACK_WRONG_USER;
	case -EMFILE:
	case -ENFILE:
		return FALLBACK_DESCRIPTORS;
	case -ENOMEM:
	case -ENOBUFS:
	case -ENOSPC:
	case -EFBIG:
		return FALLBACK_MEMORY;
	case -EDQUOT:
		return FALLBACK_MEMORY_CAP;
	case -EREMOTE:
		return DISABLED_REMOTE;
	case -ESHUTDOWN:
		return DISABLED_SHUT_DOWN;
	case -EUSERS:
		return DISABLED_UNKNOWN_USER;
	case -EPROTONOSUPPORT:
		return FALLBACK_VERSION;
	case -ENOENT:
		return DISABLED_NO_DIAGNOSIS;
	default:
		return FALLBACK_REFUSED;
	}
}

static void take_failure(struct tcp_end *end, enum fallback_reason why)
{
	handshake_abandon(end);
	pace_retry_after(&end->pace, why == FALLBACK_HOLDERS ? CALLS_BETWEEN_ACCEPTS * 8 : CALLS_BETWEEN_CONNECTS);
	if (why >= DISABLED_SETTING)
		end_set_disabled(end, why);
	else if (why != FALLBACK_NO_ANSWER || end->fallback_reason != FALLBACK_VERSION)
		end_note_fallback(end, why);
	/* Only an end that listens reads the other's version. So we now connect instead, and the peer learns ours. */
	if (why == FALLBACK_VERSION)
		end->connects_left = CONNECTS_BEFORE_LISTENING;
}

static void keep_listening(struct tcp_end *end)
{
	if (end->fallback_reason != FALLBACK_VERSION)
		end_note_fallback(end, FALLBACK_NO_ANSWER);
	pace_retry_after(&end->pace, CALLS_BETWEEN_ACCEPTS);
	if (++end->accept_tries > ACCEPT_TRIES_MAX && !settings()->is_eager) {
		handshake_abandon(end);
		end->accept_tries = 0;
		end->connects_left = CONNECTS_BEFORE_LISTENING;
	}
}

static int run_discovery(struct tcp_end *end, int fd, int *memory)
{
	bool may_listen = end->connects_left == 0, was_listening = end->discovery.fd >= 0;
	int error = was_listening ? 0 : budget_check(fd, &may_listen);
	end->connects_left -= end->connects_left > 0;
	if (!error)
		error = discovery_step(&end->discovery, fd, may_listen, memory);
	budget_count_listeners((error == -EINPROGRESS) - was_listening);
	return error;
}

static int begin_session(struct tcp_end *end, int fd, int memory)
{
	struct discovery discovery = end->discovery;
	end->discovery.fd = -1;
	end->accept_tries = end->connects_left = 0;
	int error = session_begin(end, fd, discovery.fd, memory, !discovery.came_first);
	sys_close(memory);
	return error;
}

static enum fallback_reason obstacle(struct tcp_end *end, int fd)
{
	/* A listener passes its options on, and it may have got them where we could not see. */
	if (end->was_accepted && !end->options_are_checked && socket_has_option_needing_kernel(fd))
		return DISABLED_OPTION;
	end->options_are_checked = true;
	/* Read in this order, since a holder disables the socket before it leaves the record of holders. */
	bool is_shared = holders_include_others(&end->tracked);
	if (holders_disabled(&end->tracked))
		return holders_disabled(&end->tracked);
	if (is_shared)
		return FALLBACK_HOLDERS;
	if (holders_have_other_registrar(&end->tracked) && event_sets_include_forked())
		return DISABLED_EPOLL;
	return ring_budget_has_room(plain_rings_size()) ? FALLBACK_NONE : FALLBACK_MEMORY_CAP;
}

void handshake_step(struct tcp_end *end, int fd, const sigset_t *mask)
{
	int memory = -1;
	/* Starting a thread calls malloc, which a signal handler must not. */
	if (!service_is_running() && thread_may_be_in_handler(mask)) {
		pace_retry_after(&end->pace, CALLS_BETWEEN_ACCEPTS);
		return;
	}
	enum fallback_reason why = obstacle(end, fd);
	int error = why ? 0 : run_discovery(end, fd, &memory);
	if (!why && !error)
		error = begin_session(end, fd, memory);
	if (error == -EINPROGRESS)
		keep_listening(end);
	else if (error == -EAGAIN)
		pace_retry_after(&end->pace, CALLS_BETWEEN_ACCEPTS);
	else if (why || error)
		take_failure(end, why ? why : fallback_reason_for(error));
	else if (end->fallback_reason != FALLBACK_VERSION)
		end_note_fallback(end, FALLBACK_ALWAYS_IN_KERNEL);
}
