/* From a busy connection to a session: keeping the tryst with the peer, and what to do when that fails. */
#include "base/interruption.h"
#include "base/settings.h"
#include "core/plain/options.h"
#include "core/plain/session/budget.h"
#include "core/plain/session/pace.h"
#include "core/plain/table/holders.h"
#include "paths/shm/allowance.h"

enum {
	CALLS_BETWEEN_LOOKS = 16,
	LOOKS_MAX = 512, /* after which the peer is taken for a plain one, and only visited now and then */
	CALLS_BETWEEN_VISITS = 4096,
	VISITS_BEFORE_LISTENING = 64, /* or two ends that both only visit would never meet */
};

void meeting_give_up(struct tcp_end *end)
{
	if (end->tryst.fd >= 0) {
		tryst_give_up(&end->tryst);
		budget_count_listeners(-1);
		end->is_engaged = end->session != NULL;
	}
}

static enum holdup holdup_for(int error)
{
	switch (error) {
	case -ECONNREFUSED:
		return HOLDUP_NO_ANSWER;
	case -EBUSY:
		return HOLDUP_STRANGER;
	case -EMFILE:
	case -ENFILE:
		return HOLDUP_DESCRIPTORS;
	case -ENOMEM:
	case -ENOBUFS:
	case -ENOSPC:
	case -EFBIG:
		return HOLDUP_MEMORY;
	case -EDQUOT:
		return HOLDUP_MEMORY_CAP;
	case -EREMOTE:
		return BAR_REMOTE;
	case -ESHUTDOWN:
		return BAR_SHUT_DOWN;
	case -EUSERS:
		return BAR_UNKNOWN_USER;
	case -EPROTONOSUPPORT:
		return HOLDUP_VERSION;
	case -ENOENT:
		return BAR_NO_DIAGNOSIS;
	default:
		return HOLDUP_REFUSED;
	}
}

static void take_failure(struct tcp_end *end, enum holdup why)
{
	meeting_give_up(end);
	pace_retry_after(&end->pace, why == HOLDUP_HOLDERS ? CALLS_BETWEEN_LOOKS * 8 : CALLS_BETWEEN_VISITS);
	if (why >= BAR_SETTING)
		end_set_bar(end, why);
	else if (why != HOLDUP_NO_ANSWER || end->holdup != HOLDUP_VERSION)
		end_note_holdup(end, why);
	/* Only an end that listens reads the other's version, so we now visit, and the peer learns ours. */
	if (why == HOLDUP_VERSION)
		end->visits_left = VISITS_BEFORE_LISTENING;
}

static void keep_listening(struct tcp_end *end)
{
	if (end->holdup != HOLDUP_VERSION)
		end_note_holdup(end, HOLDUP_NO_ANSWER);
	pace_retry_after(&end->pace, CALLS_BETWEEN_LOOKS);
	if (++end->looks > LOOKS_MAX && !settings()->is_eager) {
		meeting_give_up(end);
		end->looks = 0;
		end->visits_left = VISITS_BEFORE_LISTENING;
	}
}

static int keep_tryst(struct tcp_end *end, int fd, int *memory)
{
	bool may_listen = end->visits_left == 0, was_listening = end->tryst.fd >= 0;
	int error = was_listening ? 0 : budget_check(fd, &may_listen);
	end->visits_left -= end->visits_left > 0;
	if (!error)
		error = tryst_keep(&end->tryst, fd, may_listen, memory);
	budget_count_listeners((error == -EINPROGRESS) - was_listening);
	return error;
}

static int begin_session(struct tcp_end *end, int fd, int memory)
{
	struct tryst met = end->tryst;
	end->tryst.fd = -1;
	end->looks = end->visits_left = 0;
	int error = session_begin(end, fd, met.fd, memory, !met.has_guest);
	sys_close(memory);
	return error;
}

static enum holdup obstacle(struct tcp_end *end, int fd)
{
	/* A listener passes its options on, and it may have got them where we could not see. */
	if (end->was_accepted && !end->options_are_checked && socket_has_option_needing_kernel(fd))
		return BAR_OPTION;
	end->options_are_checked = true;
	/* In this order, since a holder bars the socket before it lets go. */
	bool is_shared = holders_include_others(&end->tracked);
	if (holders_bar(&end->tracked))
		return holders_bar(&end->tracked);
	if (is_shared)
		return HOLDUP_HOLDERS;
	return allowance_has_room(plain_rings_size()) ? HOLDUP_NONE : HOLDUP_MEMORY_CAP;
}

void meeting_advance(struct tcp_end *end, int fd, const sigset_t *mask)
{
	int memory = -1;
	/* Starting a thread calls malloc, which a signal handler must not. */
	if (!service_is_running() && thread_may_be_in_handler(mask)) {
		pace_retry_after(&end->pace, CALLS_BETWEEN_LOOKS);
		return;
	}
	enum holdup why = obstacle(end, fd);
	int error = why ? 0 : keep_tryst(end, fd, &memory);
	if (!why && !error)
		error = begin_session(end, fd, memory);
	if (error == -EINPROGRESS)
		keep_listening(end);
	else if (error == -EAGAIN)
		pace_retry_after(&end->pace, CALLS_BETWEEN_LOOKS);
	else if (why || error)
		take_failure(end, why ? why : holdup_for(error));
	else if (end->holdup != HOLDUP_VERSION)
		end_note_holdup(end, HOLDUP_ALWAYS_IN_KERNEL);
}
