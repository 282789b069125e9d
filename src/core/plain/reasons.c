#include "core/plain/reasons.h"

#include <unistd.h>

#include "base/log.h"
#include "base/report.h"
#include "core/plain/process/sandbox.h"
#include "core/plain/totals.h"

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
	stats_describe(&description, FACE_SOCKET, STATS_TCP, fd, "");
	stats_describe_fallback(&description, end->fallback_reason, false);
	if (!description.peer.any.sa_family || !stats_slot_open(&end->stats_slot, &description))
		return;
	struct stats_entry *entry = end->stats_slot.entry;
	entry->sent.bytes += end->tcp_sent - end->sent_at_fork;
	entry->sent.messages += end->early_messages[FLOW_SENT];
	entry->received.bytes += end->tcp_received - end->received_at_fork;
	entry->received.messages += end->early_messages[FLOW_RECEIVED];
}

static bool is_for_peer(const struct tcp_end *end, enum fallback_reason why)
{
	return why == FALLBACK_PEER_LEFT && end->peers_reason;
}

void reasons_update_stats(struct tcp_end *end, enum fallback_reason why)
{
	if (why)
		stats_slot_set_fallback(&end->stats_slot, is_for_peer(end, why) ? end->peers_reason : why,
		                        is_for_peer(end, why));
	else
		stats_slot_set_path(&end->stats_slot, STATS_SHM,
		                    "the connection is busy, and both ends run under shunt on this host");
}

static bool is_an_ending(enum fallback_reason why)
{
	return why == FALLBACK_CLOSING || why == FALLBACK_PEER_DIED || why == DISABLED_SHUT_DOWN;
}

static void note_path(struct tcp_end *end, enum fallback_reason why)
{
	if (!why) {
		end->is_on_shm = true;
		end->left_because = FALLBACK_NONE;
	} else if (atomic_exchange(&end->is_on_shm, false) && !is_an_ending(why)) {
		end->left_because = (uint8_t)why;
		stats_totals->fallbacks[is_for_peer(end, why) ? end->peers_reason : why]++;
	}
}

void reasons_show_path(struct tcp_end *end, enum fallback_reason why)
{
	char local[ADDRESS_TEXT_MAX], peer[ADDRESS_TEXT_MAX], text[FALLBACK_TEXT_MAX];
	const bool is_passing = why == FALLBACK_NO_ANSWER || why == FALLBACK_ALWAYS_IN_KERNEL ||
	                        why == FALLBACK_PEER_LEFT || (why >= FALLBACK_CLOSING && why <= FALLBACK_UNKNOWN) ||
	                        why == DISABLED_SHUT_DOWN;
	const enum log_level level = is_passing ? LOG_DEBUG : LOG_INFO;
	const char *remedy = why ? reason_words(why)->remedy : NULL;
	note_path(end, why);
	if (!process_is_vfork_child())
		reasons_update_stats(end, why);
	if (!end->is_connected || !log_wanted(level))
		return;
	reason_text(is_for_peer(end, why) ? end->peers_reason : why, is_for_peer(end, why), text);
	log_line(level, "%s to %s path=%s%s%s%s%s", address_text(&end->local.any, local),
	         address_text(&end->peer.any, peer), why ? "tcp (not shm: " : "shm", why ? text : "",
	         remedy ? "; " : "", remedy ? remedy : "", why ? ")" : "");
}

static OUT_OF_LINE void add_to_report(struct tcp_end *end)
{
	const struct end_bytes bytes = totals_bytes_of(end);
	const bool has_moved = end_bytes_have_moved(&bytes);
	const enum fallback_reason why = end->left_because;
	if (!atomic_exchange(&end->is_connected, false) || end_is_ancestors(end, &bytes))
		return;
	report_count(STATS_SHM, has_moved, bytes.by_path[STATS_SHM][FLOW_SENT],
	             bytes.by_path[STATS_SHM][FLOW_RECEIVED]);
	report_count(STATS_TCP, !has_moved, bytes.by_path[STATS_TCP][FLOW_SENT],
	             bytes.by_path[STATS_TCP][FLOW_RECEIVED]);
	if (!has_moved)
		report_on_tcp(STAYED_ON_TCP, end_final_reason(end), &end->local, &end->peer);
	else if (is_for_peer(end, why))
		report_on_tcp(WENT_BACK_FOR_PEER, end->peers_reason, &end->local, &end->peer);
	else if (why)
		report_on_tcp(WENT_BACK, why, &end->local, &end->peer);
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
	stats_describe(&description, FACE_PROCESS, STATS_TCP, -1, "");
	stats_describe_fallback(&description, why, false);
	stats_slot_open(&of_process, &description);
}

void reasons_note_setting(void)
{
	if (!stats_slot_is_open(&of_process))
		describe_process(DISABLED_SETTING);
}

void reasons_note_off(enum fallback_reason why)
{
	report_stop_counting(reason_words(why)->text);
	if (why == DISABLED_IO_URING || table_limit > 0)
		describe_process(why);
	log_line(LOG_INFO, "every connection stays on tcp from here on: %s", reason_words(why)->text);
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
