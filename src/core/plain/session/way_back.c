/* The end of a session: by our wish, by the peer's, or by its death. */
#include <linux/futex.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "base/log.h"
#include "base/sleep.h"
#include "core/plain/session/session.h"
#include "core/plain/table/sharing.h"
#include "setup/peer_socket.h"

/* Long enough for a peer that runs at all. The bytes of one that is stopped still come when it goes on. */
#define REPLAY_PATIENCE (200 * MILLISECOND)
/* A session that carried this much has repaid every earlier setback. */
enum { WORTHWHILE_POSITION = 16 * MIB };

void socket_reset(int fd)
{
	const struct sockaddr nowhere = { .sa_family = AF_UNSPEC };
	sys_set_reset_on_close(fd, true);
	sys(SYS_connect, fd, &nowhere, sizeof nowhere);
}

static bool has_its_socket(const struct session *session)
{
	return socket_cookie(session->fd) == session->cookie;
}

static void break_connection(struct session *session, enum holdup why)
{
	struct tcp_end *end = session->end;
	char peer[ADDRESS_TEXT_MAX];
	log_line(LOG_ERROR, "resetting the connection to %s, since %s", peer_text(session->fd, peer),
	         why == BAR_BYPASSED ? "bytes were written round the C library while it was on shared memory"
	                             : "bytes in its shared memory cannot be delivered");
	end->tracked.bar = (uint8_t)why;
	end_note_holdup(end, why);
	if (has_its_socket(session))
		socket_reset(session->fd);
}

static void restore_linger(const struct session *session)
{
	/* The kernel keeps the time of a linger that is off, and takes one only with a linger that is on. */
	const struct linger on = { .l_onoff = 1, .l_linger = session->linger.l_linger };
	if (!session->linger.l_onoff && on.l_linger)
		sys(SYS_setsockopt, session->fd, SOL_SOCKET, SO_LINGER, &on, sizeof on);
	sys(SYS_setsockopt, session->fd, SOL_SOCKET, SO_LINGER, &session->linger, sizeof session->linger);
}

static void replay_outgoing(struct session *session, bool is_resetting)
{
	struct recallable *out = &session->rings.out;
	if (session->has_replayed)
		return;
	struct ring_place place = recallable_close(out);
	int error = is_resetting ? -EPIPE : session->is_open ? session_replay(session, place) : 0;
	session->has_replayed = true;
	session->replay_failed = error != 0;
	if (error == -EILSEQ || error == -EPROTO || error == -ENOBUFS) {
		recallable_note(out, NOTE_BROKEN);
		break_connection(session, error == -EILSEQ ? BAR_BYPASSED : BAR_DAMAGED);
	} else if (error && error != -EPIPE) {
		end_keep_error(session->end, error);
	}
	if (!error && session->is_open && has_its_socket(session))
		restore_linger(session);
	if (!error) {
		recallable_note(out, NOTE_REPLAYED);
		wake_word(&out->control->notes);
	}
	session->end->sending = WAY_KERNEL;
}

/* Wakes every sleeper at both ends. */
static void hang_up(struct session *session)
{
	supervision_stop_watching(session);
	alarm_wake_own(&session->rings.in.control->data_alarm);
	alarm_wake_own(&session->rings.out.control->room_alarm);
	sys(SYS_shutdown, session->channel, SHUT_RDWR);
}

static bool is_still_owed(const struct session *session)
{
	return session->is_owed && !(recallable_notes(&session->rings.in) & NOTE_REPLAYED);
}

void session_finish(struct session *session)
{
	struct tcp_end *end = session->end;
	if (session->is_finished)
		return;
	if (session->is_orphaned && is_still_owed(session))
		break_connection(session, BAR_DAMAGED); /* nobody is left to send them */
	else if (is_still_owed(session) && (recallable_notes(&session->rings.in) & NOTE_BROKEN))
		break_connection(session, BAR_BYPASSED); /* or what the socket holds would be read in their place */
	if (session->rings.out.head + place_in_word(recallable_word(&session->rings.in)).position >=
	    WORTHWHILE_POSITION)
		end->setbacks = 0;
	if (!end->holdup)
		end_note_holdup(end, HOLDUP_WENT_BACK);
	end_wait_to_be_busy(end);
	session->is_finished = true;
	end->receiving = WAY_KERNEL;
	end->session = NULL;
	interests_detach(end);
	share_end_life(&end->tracked);
	end->is_engaged = false;
	supervision_end(session);
	session_release(session);
}

/* Our zero linger has turned a death that TCP would have shown as end-of-file into a reset. Not so if the socket has
 * outlived its owner: TCP would have gone on, and the reset is that of a process which could not. */
static void note_clean_death(struct session *session)
{
	struct recallable *in = &session->rings.in;
	if (session_has_arrived(session) && !session->peer_left_unread &&
	    !(recallable_notes(in) & (NOTE_ABORTS | NOTE_SHARED)))
		session->end->ends_at = in->control->opened_at;
}

static void close_rings(struct session *session, bool is_resetting)
{
	struct recallable *in = &session->rings.in;
	bool was_open = !(recallable_word(in) & WORD_CLOSED);
	recallable_close(in);
	session->is_owed = !is_resetting && session->has_consented && recallable_has_record(in);
	session->give_up_at = session->is_orphaned ? 0 : deadline_after(REPLAY_PATIENCE);
	replay_outgoing(session, is_resetting);
	if (session->is_orphaned && was_open && !session->is_owed && !is_resetting)
		note_clean_death(session);
	session->is_recalled = true;
}

void session_recall(struct session *session)
{
	if (session->is_recalled)
		return;
	close_rings(session, false);
	hang_up(session);
	if (!is_still_owed(session))
		session_finish(session);
}

void session_stop_writing(struct session *session)
{
	if (!session->is_orphaned)
		session_recall(session);
}

void session_reset(struct session *session, enum holdup why)
{
	if (session->is_finished)
		return;
	if (!session->is_recalled)
		close_rings(session, true);
	break_connection(session, why);
	hang_up(session);
	session->is_owed = false;
	session_finish(session);
}

/* Closing with unread bytes resets a connection, which needs no help from the peer. */
void session_abandon(struct session *session)
{
	struct recallable *in = &session->rings.in;
	if (!session->is_recalled && recallable_has_record(in))
		recallable_note(in, NOTE_ABANDONED);
	session_recall(session);
	if (session->is_owed && has_its_socket(session) &&
	    (is_still_owed(session) || (recallable_notes(in) & NOTE_ABANDONED)))
		sys_set_reset_on_close(session->fd, true);
	session->is_owed = false;
	session_finish(session);
}

static void await_replay(const struct session *session, uint64_t deadline)
{
	_Atomic uint32_t *word = &session->rings.in.control->notes;
	struct timespec at;
	for (uint32_t notes; !((notes = *word) & NOTE_REPLAYED) && !session->is_finished && clock_now() < deadline;)
		sys(SYS_futex, word, FUTEX_WAIT_BITSET, notes, timespec_or_null(deadline, &at), 0,
		    FUTEX_BITSET_MATCH_ANY);
}

/* The wait is outside the section: the peer may be in this process, or be waiting for us likewise. */
void session_leave(struct session *session)
{
	struct section section;
	if (session->is_finished) {
		if (session->end->session == session)
			section_pass();
		return;
	}
	section_enter(&section);
	session_recall(session);
	uint64_t deadline = session->give_up_at;
	section_leave(&section);
	if (session->is_finished)
		return;
	await_replay(session, deadline);
	section_enter(&section);
	session_finish(session);
	section_leave(&section);
}

/* The sender closes the word before it sends anything more over TCP, so that is looked at last. */
bool session_has_stray_bytes(const struct session *session, uint64_t received)
{
	uint64_t opened_at = session->rings.in.control->opened_at;
	return opened_at && received >= opened_at && !(recallable_word(&session->rings.in) & WORD_CLOSED);
}

static void become_orphan(struct session *session)
{
	struct recallable *out = &session->rings.out;
	session->peer_left_unread =
		(recallable_word(out) & WORD_CONSENTS) && out->control->tcp_read != session->end->tcp_sent;
	replay_outgoing(session, false);
	session->is_orphaned = true;
	if (recallable_has_record(&session->rings.in))
		hang_up(session);
	else
		session_recall(session);
}

void session_examine(struct session *session)
{
	if (session->is_recalled || session->is_orphaned)
		return;
	session->is_suspect = false;
	uint64_t received = session->end->tcp_received;
	unsigned events = sys_poll_now(session->fd, POLLIN | POLLRDHUP);
	bool has_gone = (events & ~(unsigned)POLLIN) || sys_poll_now(session->channel, POLLRDHUP);
	int unread = 0;
	if (events & POLLIN)
		sys(SYS_ioctl, session->fd, SIOCINQ, &unread);
	if (unread > 0 && session_has_stray_bytes(session, received + (unsigned)unread)) {
		session_reset(session, BAR_BYPASSED);
	} else if (recallable_word(&session->rings.in) & WORD_CLOSED) {
		session_recall(session);
	} else if (has_gone) {
		become_orphan(session);
	} else if (!session->has_arrived) {
		alarm_wake_own(&session->rings.in.control->data_alarm);
	}
}
