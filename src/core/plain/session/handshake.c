/* From a busy connection to a session: keeping the tryst with the peer, and what to do when that fails. */
#include "base/interruption.h"
#include "base/settings.h"
#include "core/plain/options.h"
#include "core/plain/session/budget.h"
#include "core/plain/session/pace.h"
#include "core/plain/table/holders.h"
#include "paths/shm/ring_budget.h"

enum {
	CALLS_BETWEEN_LOOKS = 16,
	LOOKS_MAX = 512, /* after which the peer is taken for a plain one, and only visited now and then */
	CALLS_BETWEEN_VISITS = 4096,
	VISITS_BEFORE_LISTENING = 64, /* or two ends that both only visit would never meet */
};

void handshake_abandon(struct tcp_end *end)
{
	if (end->discovery.fd >= 0) {
		discovery_abandon(&end->discovery);
		budget_count_listeners(-1);
		end->is_engaged = end->session != NULL;
	}
}

static enum fallback_reason fallback_reason_for(int error)
{
	switch (error) {
	case -ECONNREFUSED:
		return FALLBACK_NO_ANSWER;
	case -EBUSY:
		return FALLBACK_STRANGER;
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
	pace_retry_after(&end->pace, why == FALLBACK_HOLDERS ? CALLS_BETWEEN_LOOKS * 8 : CALLS_BETWEEN_VISITS);
	if (why >= DISABLED_SETTING)
		end_set_disabled(end, why);
	else if (why != FALLBACK_NO_ANSWER || end->fallback_reason != FALLBACK_VERSION)
		end_note_fallback(end, why);
	/* Only an end that listens reads the other's version, so we now visit, and the peer learns ours. */
	if (why == FALLBACK_VERSION)
		end->visits_left = VISITS_BEFORE_LISTENING;
}

static void keep_listening(struct tcp_end *end)
{
	if (end->fallback_reason != FALLBACK_VERSION)
		end_note_fallback(end, FALLBACK_NO_ANSWER);
	pace_retry_after(&end->pace, CALLS_BETWEEN_LOOKS);
	if (++end->looks > LOOKS_MAX && !settings()->is_eager) {
		handshake_abandon(end);
		end->looks = 0;
		end->visits_left = VISITS_BEFORE_LISTENING;
	}
}

static int run_discovery(struct tcp_end *end, int fd, int *memory)
{
	bool may_listen = end->visits_left == 0, was_listening = end->discovery.fd >= 0;
	int error = was_listening ? 0 : budget_check(fd, &may_listen);
	end->visits_left -= end->visits_left > 0;
	if (!error)
		error = discovery_step(&end->discovery, fd, may_listen, memory);
	budget_count_listeners((error == -EINPROGRESS) - was_listening);
	return error;
}

static int begin_session(struct tcp_end *end, int fd, int memory)
{
	struct discovery met = end->discovery;
	end->discovery.fd = -1;
	end->looks = end->visits_left = 0;
	int error = session_begin(end, fd, met.fd, memory, !met.came_first);
	sys_close(memory);
	return error;
}

static enum fallback_reason obstacle(struct tcp_end *end, int fd)
{
	/* A listener passes its options on, and it may have got them where we could not see. */
	if (end->was_accepted && !end->options_are_checked && socket_has_option_needing_kernel(fd))
		return DISABLED_OPTION;
	end->options_are_checked = true;
	/* In this order, since a holder bars the socket before it lets go. */
	bool is_shared = holders_include_others(&end->tracked);
	if (holders_disabled(&end->tracked))
		return holders_disabled(&end->tracked);
	if (is_shared)
		return FALLBACK_HOLDERS;
	return ring_budget_has_room(plain_rings_size()) ? FALLBACK_NONE : FALLBACK_MEMORY_CAP;
}

void handshake_step(struct tcp_end *end, int fd, const sigset_t *mask)
{
	int memory = -1;
	/* Starting a thread calls malloc, which a signal handler must not. */
	if (!service_is_running() && thread_may_be_in_handler(mask)) {
		pace_retry_after(&end->pace, CALLS_BETWEEN_LOOKS);
		return;
	}
	enum fallback_reason why = obstacle(end, fd);
	int error = why ? 0 : run_discovery(end, fd, &memory);
	if (!why && !error)
		error = begin_session(end, fd, memory);
	if (error == -EINPROGRESS)
		keep_listening(end);
	else if (error == -EAGAIN)
		pace_retry_after(&end->pace, CALLS_BETWEEN_LOOKS);
	else if (why || error)
		take_failure(end, why ? why : fallback_reason_for(error));
	else if (end->fallback_reason != FALLBACK_VERSION)
		end_note_fallback(end, FALLBACK_ALWAYS_IN_KERNEL);
}
