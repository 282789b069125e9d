#include "core/plain/totals.h"

#include "base/sandbox.h"
#include "core/plain/process/sandbox.h"
#include "core/plain/table/lifetime.h"

/* A process that has had so many connections shows its totals, even if none was ever busy. Where that fails, or the
 * descriptor has been given back, it tries again now and then. */
enum { ENDED_BEFORE_SHOWING = 64, ENDED_BETWEEN_TRIES = 4096 };

struct end_bytes totals_bytes_of(const struct tcp_end *end)
{
	const uint64_t replayed = end->replayed; /* read first, since it never exceeds ring_sent */
	return (struct end_bytes){ {
		[STATS_SHM] = { end->ring_sent - replayed, end->ring_received },
		[STATS_TCP] = { end->tcp_sent - end->sent_at_fork, end->tcp_received - end->received_at_fork },
	} };
}

bool end_is_ancestors(const struct tcp_end *end, const struct end_bytes *bytes)
{
	return end->is_inherited && memcmp(bytes, &(struct end_bytes){ 0 }, sizeof *bytes) == 0;
}

static bool has_no_reason(const struct tcp_end *end)
{
	const enum fallback_reason why = end->fallback_reason;
	return why == FALLBACK_NONE || why == DISABLED_SHUT_DOWN;
}

enum fallback_reason end_final_reason(const struct tcp_end *end)
{
	return !has_no_reason(end) ? end->fallback_reason : end->stats_slot.entry ? FALLBACK_NONE : FALLBACK_SHORT;
}

/* Sequentially consistent, and paired only with itself: of two threads, one adds each byte. */
static void add_growth(_Atomic uint64_t *total, _Atomic uint64_t *added, uint64_t now)
{
	uint64_t before = *added;
	if (now > before && atomic_compare_exchange_strong(added, &before, now))
		*total += now - before;
}

void totals_update(struct tcp_end *end)
{
	const struct end_bytes bytes = totals_bytes_of(end);
	struct stats_totals *totals = stats_totals;
	for (enum flow flow = FLOW_SENT; flow <= FLOW_RECEIVED; flow++) {
		add_growth(&totals->paths[STATS_SHM].bytes[flow], &end->in_totals.by_ring[flow],
		           bytes.by_path[STATS_SHM][flow]);
		add_growth(&totals->paths[STATS_TCP].bytes[flow], &end->in_totals.by_tcp[flow],
		           bytes.by_path[STATS_TCP][flow]);
	}
}

/* From glibc 2.32. */
extern char __libc_single_threaded __attribute__((weak));

/* Whether the process has been forked, or has made a thread, and so has shown that no filter kills it for clone. */
static bool has_cloned(void)
{
	return process_epoch > 1 || (&__libc_single_threaded && !__libc_single_threaded);
}

/* Totals alone are not worth a risk to the program. */
static OUT_OF_LINE void show(void)
{
	if (!plain_is_off && !process_is_vfork_child() && (has_cloned() || !sandbox_needs_trial()) &&
	    sandbox_allows_sessions())
		stats_show_totals();
}

static bool is_time_to_show(uint64_t ended)
{
	return ended % ENDED_BETWEEN_TRIES == ENDED_BEFORE_SHOWING;
}

static OUT_OF_LINE void add_slowly(struct tcp_end *end)
{
	const struct end_bytes bytes = totals_bytes_of(end);
	const bool has_moved = end_bytes_have_moved(&bytes);
	totals_update(end);
	end->in_totals = (struct bytes_in_totals){ 0 };
	if (!end->is_connected || end_is_ancestors(end, &bytes))
		return;
	stats_totals->fallbacks[end_final_reason(end)] += !has_moved;
	if (is_time_to_show(++stats_totals->paths[has_moved ? STATS_SHM : STATS_TCP].connections))
		show();
}

HOT void totals_add_ended(struct tcp_end *end)
{
	if (unlikely(end->stats_slot.entry || end->is_inherited || !has_no_reason(end))) {
		add_slowly(end);
	} else if (end->is_connected) {
		struct stats_path_totals *totals = &stats_totals->short_lived;
		stats_add(&totals->bytes[FLOW_SENT], end->tcp_sent);
		stats_add(&totals->bytes[FLOW_RECEIVED], end->tcp_received);
		stats_add(&totals->connections, 1);
		if (unlikely(is_time_to_show(totals->connections)))
			show();
	}
}
