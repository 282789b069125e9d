/* From a busy connection to a session: runs peer discovery, and decides when to try again if that fails. An end either
 * listens for its peer and tries to accept now and then, or only tries to connect to the peer's listener. Where
 * the peer's socket cannot be named, a challenge (challenge.h) says where and when. */
#include "base/interruption.h"
#include "base/settings.h"
#include "core/plain/options.h"
#include "core/plain/process/switching.h"
#include "core/plain/process/uring.h"
#include "core/plain/session/budget.h"
#include "core/plain/session/pace.h"
#include "core/plain/table/holders.h"
#include "core/plain/wait/event_set.h"
#include "paths/shm/ring_budget.h"

enum {
	CALLS_BETWEEN_ACCEPTS = 16,
	ACCEPT_TRIES_MAX = 512, /* then the peer probably lacks shunt, and we only try to connect now and then */
	CALLS_BETWEEN_CONNECTS = 4096,
	CALLS_BETWEEN_TICKS = 128,      /* few beside the turns of a challenge, so that the ends begin it together */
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
	case -ENOTDIR:
		return FALLBACK_FOLDER;
	case -EKEYREJECTED:
		return FALLBACK_UNTRUSTED;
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
	bool may_pass_soon = why == FALLBACK_HOLDERS || why == FALLBACK_HEIRS || why == FALLBACK_POLLED_URING ||
	                     why == FALLBACK_SWITCHED_OFF;
	pace_retry_after(&end->pace, may_pass_soon ? CALLS_BETWEEN_ACCEPTS * 8 : CALLS_BETWEEN_CONNECTS);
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
	end->challenge = (struct challenge){ .has_met = end->challenge.is_on };
	int error = session_begin(end, fd, discovery.fd, memory, !discovery.came_first);
	sys_close(memory);
	return error;
}

static enum fallback_reason obstacle(struct tcp_end *end, int fd)
{
	/* Read in this order, since a holder disables or lends the socket before it leaves the record of holders. */
	bool is_shared = holders_include_others(&end->tracked);
	if (holders_disabled(&end->tracked))
		return holders_disabled(&end->tracked);
	const struct off_switch state = switching_read();
	if (switching_covers_socket(&state, fd))
		return FALLBACK_SWITCHED_OFF;
	if (is_shared)
		return FALLBACK_HOLDERS;
	if (holders_have_other_registrar(&end->tracked) && event_sets_include_forked())
		return DISABLED_EPOLL;
	struct holders *holders = end->tracked.holders;
	if (loans_are_open(&end->loans, fd) || (holders && loans_are_open(&holders->loans, fd)))
		return FALLBACK_HEIRS;
	/* A listener passes its options on, and it may have got them where we could not see. An heir may set any. */
	bool was_lent = end->loans.made || (holders && holders->loans.made);
	if ((was_lent || (end->was_accepted && !end->options_are_checked)) && socket_has_option_needing_kernel(fd))
		return DISABLED_OPTION;
	end->options_are_checked = true;
	return ring_budget_has_room(plain_rings_size()) ? uring_obstacle() : FALLBACK_MEMORY_CAP;
}

/* Returns as discovery_step does. */
static int meet_at_tokens(struct tcp_end *end, int fd, const struct challenge_tokens *due, int *memory)
{
	bool may_listen = true;
	handshake_abandon(end);
	int error = budget_check(fd, &may_listen);
	if (!error && end->was_accepted) {
		error = may_listen ? discovery_listen_at(&end->discovery, due->tokens[0]) : -EMFILE;
		budget_count_listeners(error == -EINPROGRESS);
		return error;
	}
	for (int i = 0; i < due->count && (i == 0 ? !error : error == -ECONNREFUSED); i++)
		error = discovery_connect_to(&end->discovery, due->tokens[i], memory);
	return error;
}

/* Returns as discovery_step does, with -EINPROGRESS for as long as the peer has not been met. */
static int run_challenge(struct tcp_end *end, int fd, bool is_sending, int *memory)
{
	int error = end->discovery.fd >= 0 ? run_discovery(end, fd, memory) : -EINPROGRESS;
	if (error != -EINPROGRESS)
		return error;
	const struct challenge_tokens due = challenge_step(&end->challenge, fd, end->was_accepted, is_sending);
	error = due.count ? meet_at_tokens(end, fd, &due, memory) : error;
	return error == -ECONNREFUSED ? -EINPROGRESS : error;
}

/* A failure does not end the attempt, since the peer goes on with its own, and the next token may do better. */
static void continue_challenge(struct tcp_end *end, int error)
{
	bool is_last = false;
	if (error != -EINPROGRESS)
		end_note_fallback(end, fallback_reason_for(error));
	if (!challenge_has_failed(&end->challenge, &is_last))
		return;
	handshake_abandon(end);
	end->pace.countdown = CALLS_BETWEEN_TICKS;
	if (is_last) /* with the reason that was last shown */
		end->tracked.disabled = DISABLED_REMOTE;
}

static void begin_challenge(struct tcp_end *end)
{
	end->challenge.is_on = true;
	if (end->challenge.has_met)
		end_note_fallback(end, FALLBACK_NO_ANSWER);
	else
		end_note_fallback(end, settings()->dir[0] ? FALLBACK_UNPROVEN : DISABLED_REMOTE);
}

void handshake_step(struct tcp_end *end, int fd, bool is_sending, struct deferral *deferral)
{
	int memory = -1;
	const bool has_challenge = end->challenge.is_on;
	if (has_challenge && !challenge_is_due(&end->challenge)) {
		end->pace.countdown = CALLS_BETWEEN_TICKS;
		return;
	}
	/* Starting a thread calls malloc, which a signal handler must not. */
	if (!service_is_running() && thread_may_be_in_handler(deferral_outer_mask(deferral))) {
		pace_retry_after(&end->pace, CALLS_BETWEEN_ACCEPTS);
		return;
	}
	enum fallback_reason why = obstacle(end, fd);
	int error = why             ? 0
	            : has_challenge ? run_challenge(end, fd, is_sending, &memory)
	                            : run_discovery(end, fd, &memory);
	if (!why && !error)
		error = begin_session(end, fd, memory);
	if (error && end->challenge.is_on)
		continue_challenge(end, error);
	else if (error == -EREMOTE && challenge_is_worth_trying(fd, end->was_accepted))
		begin_challenge(end);
	else if (error == -EINPROGRESS)
		keep_listening(end);
	else if (error == -EAGAIN)
		pace_retry_after(&end->pace, CALLS_BETWEEN_ACCEPTS);
	else if (why || error)
		take_failure(end, why ? why : fallback_reason_for(error));
	else if (end->fallback_reason != FALLBACK_VERSION)
		end_note_fallback(end, FALLBACK_ALWAYS_IN_KERNEL);
}
