/* What TCP would have given the survivor. Kernel TCP is held to the same rules, which keeps them true.
 *
 * * Of the differences that the manual allows, one can arise here: a reader that bypasses the ring waits while its
 * sender is stopped, and gets a reset if that sender is killed before it has replayed. */
#include "crashes/survivor/board.h"
#include "support/suite.h"

enum ending { END_OF_FILE, RESET, EITHER };

bool reader_depends_on_sender(void)
{
	const struct round *round = &board->round;
	bool has_replayed = round->victim.has_ended ||
	                    (round->victim.halted_with_nothing_to_replay && plan()->failure != STOPPED_THEN_CONTINUED);
	/* The wait begins in the hand-over itself if the replay would repeat bytes that have been read. */
	bool waits_in_hand_over = round->survivor.is_handing_over && plan()->head > 0;
	return on_preload() && bypasses_ring(plan()->reader) &&
	       (round->survivor.reader_has_begun || waits_in_hand_over) && !round->survivor.handed_over_after_death &&
	       !has_replayed;
}

/* A socket that is closed with unread bytes resets its peer. Bytes that come after the close draw a reset too, but
 * behind a FIN, and a read that was cut short may or may not have taken its bytes. */
static enum ending ending_due(void)
{
	const struct round *round = &board->round;
	size_t received = round->victim.counts.received;
	if (plan()->reset)
		return RESET;
	if (round->survivor.counts.accepted == received)
		return END_OF_FILE;
	return round->sent_before_strike > received && !round->victim.is_reading ? RESET : EITHER;
}

static bool has_shut_down_sending(void)
{
	return plan()->shutdown == SHUT_WR || plan()->shutdown == SHUT_RDWR;
}

static const char *fault_in_clean_ending(const struct survivor_record *record)
{
	uint32_t hang_up = has_shut_down_sending() ? POLLHUP : 0;
	int send_result = plan()->failure == STOPPED_THEN_CONTINUED ? 0 : hang_up ? -EPIPE : 1;
	if (record->ending)
		return "an error where TCP gives end-of-file";
	if (record->shutdown_error)
		return "shutdown failed";
	if (record->events_seen & ~(POLLIN | POLLRDHUP | hang_up))
		return "POLLERR, POLLHUP or POLLPRI where TCP has a FIN";
	if (record->events_missed & (POLLRDHUP | hang_up))
		return "a wait did not show the FIN";
	if (!record->afterwards.was_probed)
		return NULL;
	if (record->afterwards.read_result || record->afterwards.error)
		return "an error or a byte after end-of-file";
	if (record->afterwards.events != (int)(POLLIN | POLLOUT | POLLRDHUP | hang_up))
		return "wrong events after end-of-file";
	return record->afterwards.send_result == send_result ? NULL : "a wrong result of the first send after a FIN";
}

static const char *fault_in_reset(const struct survivor_record *record)
{
	int send_result = plan()->failure == STOPPED_THEN_CONTINUED ? 0 : -EPIPE;
	if (record->ending != ECONNRESET)
		return "no ECONNRESET where TCP gives one";
	if (record->events_missed)
		return "a wait did not show the reset";
	if (!record->afterwards.was_probed)
		return NULL;
	if (record->afterwards.error)
		return "a reset was reported twice";
	return record->afterwards.send_result == send_result ? NULL : "no EPIPE after a reset";
}

const char *find_fault(bool *was_excused)
{
	const struct round *round = &board->round;
	const struct survivor_record *record = &round->survivor;
	enum ending due = ending_due();
	bool is_short = record->counts.received < round->victim.counts.accepted;
	/* A holder under shunt may have taken the error of that reset, if the reader had every byte. */
	bool saw_reset =
		record->ending == ECONNRESET || (!is_short && !record->ending && record->afterwards.events & POLLHUP);
	*was_excused =
		reader_depends_on_sender() && round->kill_is_imminent && saw_reset && (is_short || due == END_OF_FILE);
	if (*was_excused)
		return NULL;
	if (is_short)
		return record->ending ? "accepted bytes were lost, to a reset" : "accepted bytes were lost, silently";
	if (due == EITHER)
		return !record->ending || record->ending == ECONNRESET ? NULL : "an ending that TCP never gives";
	return due == RESET ? fault_in_reset(record) : fault_in_clean_ending(record);
}
