/* The steps from TCP to the ring, which the program's own calls take: meeting the peer, consenting, and opening. */
#include <sys/resource.h>

#include "base/interruption.h"
#include "base/settings.h"
#include "core/plain/guest/sandbox.h"
#include "core/plain/report.h"
#include "core/plain/session/session.h"
#include "core/plain/table/sharing.h"
#include "paths/shm/allowance.h"
#include "setup/peer_socket.h"

enum {
	BUSY_CALLS = 256,
	SETBACKS_MAX = 6, /* each makes it four times as many */
	CALLS_BETWEEN_LOOKS = 16,
	LOOKS_MAX = 512, /* after which the peer is taken for a plain one, and only visited now and then */
	CALLS_BETWEEN_VISITS = 4096,
	DOUBTS_MAX = 4,
	QUEUE_WITHOUT_GATE = 64 * KIB,
};

_Atomic unsigned plain_halts;
_Atomic int crowded_from = INT_MAX;
_Atomic unsigned own_descriptor_count;
static unsigned listener_count; /* of the process whose epoch is below */
static uint32_t listener_epoch;

static void try_again_after(struct tcp_end *end, int32_t calls)
{
	end->countdown = settings()->is_eager ? 0 : calls;
}

void end_wait_to_be_busy(struct tcp_end *end)
{
	end->setbacks = (unsigned)min_size(end->setbacks, SETBACKS_MAX);
	try_again_after(end, BUSY_CALLS << 2 * end->setbacks);
}

static void count_listeners(int change)
{
	if (listener_epoch != process_epoch)
		listener_count = 0;
	listener_epoch = process_epoch;
	listener_count += (unsigned)change;
	own_descriptor_count += (unsigned)change;
}

void end_stop_listening(struct tcp_end *end)
{
	if (end->tryst.fd >= 0) {
		tryst_give_up(&end->tryst);
		count_listeners(-1);
		end->is_engaged = end->session != NULL;
	}
}

/* We take a quarter of the limit at most, and nothing once the program has come near it. Listeners, which a plain
 * peer never answers, get half of that. */
static int check_budget(int fd, bool *may_listen)
{
	struct rlimit limit = { 0 };
	sys(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
	size_t most = min_size(limit.rlim_cur, TABLE_PAGE * TABLE_PAGES), ours = own_descriptor_count;
	int lowest_free = sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0);
	sys_close(lowest_free);
	if (lowest_free < 0 || ours >= most / 4 || (size_t)lowest_free + ours >= most / 4 * 3)
		return -EMFILE;
	crowded_from = (int)(most / 8 * 7 - ours);
	count_listeners(0);
	*may_listen &= listener_count < most / 8;
	return 0;
}

static void take_setback(struct tcp_end *end, enum holdup why)
{
	end_note_holdup(end, why);
	end->countdown = CALLS_BETWEEN_VISITS >> (settings()->is_eager ? 8 : 0);
}

static void take_failure(struct tcp_end *end, int error)
{
	switch (error) {
	case -EAGAIN:
		try_again_after(end, CALLS_BETWEEN_LOOKS);
		break;
	case -ECONNREFUSED:
		take_setback(end, HOLDUP_NO_ANSWER);
		break;
	case -EBUSY:
		take_setback(end, HOLDUP_STRANGER);
		break;
	case -EMFILE:
	case -ENFILE:
		take_setback(end, HOLDUP_DESCRIPTORS);
		break;
	case -ENOMEM:
	case -ENOBUFS:
	case -ENOSPC:
	case -EFBIG:
		take_setback(end, HOLDUP_MEMORY);
		break;
	case -EDQUOT:
		end_stop_listening(end);
		take_setback(end, HOLDUP_MEMORY_CAP);
		break;
	case -EREMOTE:
		end_bar_in_section(end, BAR_REMOTE);
		break;
	case -ESHUTDOWN:
		end_bar_in_section(end, BAR_SHUT_DOWN);
		break;
	case -EUSERS:
		end_bar_in_section(end, BAR_UNKNOWN_USER);
		break;
	case -EPROTO:
		end_bar_in_section(end, BAR_VERSION);
		break;
	case -EALREADY:
		end_bar_in_section(end, BAR_FORKED);
		break;
	case -ENOENT:
		end_bar_in_section(end, BAR_NO_DIAGNOSIS);
		break;
	default:
		take_setback(end, HOLDUP_REFUSED);
	}
}

static void keep_listening(struct tcp_end *end)
{
	end_note_holdup(end, HOLDUP_NO_ANSWER);
	try_again_after(end, CALLS_BETWEEN_LOOKS);
	if (++end->looks > LOOKS_MAX && !settings()->is_eager) {
		end_stop_listening(end);
		end->only_visits = true;
	}
}

static int keep_tryst(struct tcp_end *end, int fd, int *memory)
{
	bool may_listen = !end->only_visits, was_listening = end->tryst.fd >= 0;
	int error = was_listening ? 0 : check_budget(fd, &may_listen);
	if (!error)
		error = tryst_keep(&end->tryst, fd, may_listen, memory);
	count_listeners((error == -EINPROGRESS) - was_listening);
	return error;
}

static void meet(struct tcp_end *end, int fd, const sigset_t *mask)
{
	int memory = -1;
	if (!service_is_running() && thread_may_be_in_handler(mask) && ++end->doubts < DOUBTS_MAX)
		return;
	end->doubts = 0;
	/* A listener that we did not see may have passed this on. */
	if (end->was_accepted && end->tryst.fd < 0 && socket_int_option(fd, SOL_SOCKET, SO_RCVLOWAT) > 1) {
		end_bar_in_section(end, BAR_OPTION);
		return;
	}
	int error = allowance_has_room(recallable_pair_size()) ? keep_tryst(end, fd, &memory) : -EDQUOT;
	if (!error) {
		struct tryst met = end->tryst;
		end->tryst.fd = -1;
		end->looks = 0;
		end->only_visits = false;
		error = session_begin(end, fd, met.fd, memory, !met.has_guest);
		sys_close(memory);
	}
	if (error == -EINPROGRESS)
		keep_listening(end);
	else if (error)
		take_failure(end, error);
	else
		end_note_holdup(end, HOLDUP_ALWAYS_IN_KERNEL);
}

static void consent(struct session *session)
{
	struct tcp_end *end = session->end;
	struct tcp_counts counts = { 0 };
	if (!interests_attach(end, session))
		return;
	end->receiving = WAY_CHANGING;
	bool may = end->readers == 0 && tcp_counts_read(session->fd, end->was_accepted, &counts) == 0 &&
	           counts.is_established;
	if (!may || counts.received != end->tcp_received) {
		end->receiving = WAY_KERNEL;
		if (may)
			end_bar_in_section(end, BAR_BYPASSED);
		return;
	}
	session->rings.in.control->tcp_read = counts.received;
	session->has_consented = true;
	session->rings.in.control->word |= WORD_CONSENTS;
	end->receiving = WAY_SESSION;
}

/* A holdup, or none if it has opened or may yet. */
static enum holdup open_ring(struct session *session)
{
	const struct linger zero = { .l_onoff = 1 };
	struct tcp_end *end = session->end;
	struct tcp_counts counts = { 0 };
	socklen_t size = sizeof session->linger;
	if (end->senders || tcp_counts_read(session->fd, end->was_accepted, &counts) != 0 || !counts.is_established)
		return HOLDUP_NONE;
	if (counts.sent != end->tcp_sent)
		return BAR_BYPASSED;
	if (!replay_would_fit(session->fd, session->channel, counts.segment_size) ||
	    sys(SYS_getsockopt, session->fd, SOL_SOCKET, SO_LINGER, &session->linger, &size) != 0 ||
	    sys(SYS_setsockopt, session->fd, SOL_SOCKET, SO_LINGER, &zero, sizeof zero) != 0)
		return BAR_SMALL_BUFFERS;
	if (session->linger.l_onoff && session->linger.l_linger == 0)
		recallable_note(&session->rings.out, NOTE_ABORTS);
	if (counts.queued)
		socket_push(session->fd);
	session->opened_at = counts.sent;
	session->is_gated = counts.queued > QUEUE_WITHOUT_GATE;
	session->rings.out.control->opened_at = counts.sent + 1;
	session->is_open = true;
	end_note_holdup(end, HOLDUP_NONE);
	return HOLDUP_NONE;
}

static bool may_consent(const struct session *session)
{
	return !session->has_consented && session->end->readers == 0 && !interests_hold_up(session->end);
}

static bool may_open(const struct session *session)
{
	return !session->is_open && session->end->senders == 0 &&
	       (recallable_word(&session->rings.out) & WORD_CONSENTS);
}

static void switch_over(struct session *session)
{
	struct tcp_end *end = session->end;
	if (!session_is_troubled(session) && !session->has_consented)
		consent(session);
	if (session_is_troubled(session) || !may_open(session))
		return;
	end->sending = WAY_CHANGING;
	enum holdup why = open_ring(session);
	end->sending = session->is_open ? WAY_SESSION : WAY_KERNEL;
	if (why)
		end_bar_in_section(end, why);
}

static bool is_due(struct tcp_end *end)
{
	struct session *session = session_hold(end);
	bool is_due = session ? (may_consent(session) || may_open(session)) && !session_is_troubled(session)
	                      : atomic_load_explicit(&end->countdown, memory_order_relaxed) <= 0;
	session_release(session);
	return is_due;
}

void end_advance_slowly(struct tcp_end *end, int fd)
{
	if (end->countdown <= 0 && !sandbox_allows_sessions()) {
		end_bar(end, BAR_SECCOMP);
		return;
	}
	if (!account_is_open(&end->account) && end->countdown <= 0 && !process_is_borrowed())
		report_open_account(end, fd);
	if (end->tracked.bar || plain_halts || !is_due(end) || !share_claim(&end->tracked, fd) || process_is_borrowed())
		return;
	struct section section;
	section_enter(&section);
	end->is_engaged = true;
	if (!end->session && !end->tracked.bar && !plain_halts && tracked_peek(fd) == &end->tracked)
		meet(end, fd, &section.signals.mask);
	struct session *session = session_hold(end);
	if (session)
		switch_over(session);
	session_release(session);
	end->is_engaged = end->session || end->tryst.fd >= 0;
	section_leave(&section);
}
