#include "base/report.h"

#include <inttypes.h>

#include "base/bytes.h"
#include "base/log.h"
#include "base/pages.h"

enum { LISTED_MAX = 20 }; /* connections named for each reason */

struct path_totals {
	_Atomic uint64_t connections, sent, received;
};

struct reason_group {
	_Atomic uint32_t count;
	struct {
		union ip_address local, peer;
	} listed[LISTED_MAX];
};

struct report {
	struct path_totals by_path[STATS_PATH_COUNT];
	struct reason_group by_reason[REPORT_KINDS][RECORDED_REASONS];
	/* Connections that began with a hello and stayed on TCP. Each brings its own reason as text. */
	uint32_t hello_count;
	struct stats_description by_hello[LISTED_MAX];
};

static _Atomic(void *) pages;
static _Atomic(const char *) stopped_because;

/* Mapped at first need, so that a process with no connection pays nothing. NULL if no report is wanted or possible. */
static struct report *report_in_use(void)
{
	return settings()->reports ? pages_install(&pages, sizeof(struct report)) : NULL;
}

void report_count(enum stats_path path, unsigned connections, uint64_t sent, uint64_t received)
{
	struct report *report = report_in_use();
	if (!report)
		return;
	report->by_path[path].connections += connections;
	report->by_path[path].sent += sent;
	report->by_path[path].received += received;
}

void report_on_tcp(enum report_kind kind, enum fallback_reason why, const union ip_address *local,
                   const union ip_address *peer)
{
	struct report *report = report_in_use();
	if (!report)
		return;
	struct reason_group *group = &report->by_reason[kind][why];
	uint32_t place = group->count++;
	if (place < LISTED_MAX) {
		group->listed[place].local = *local;
		group->listed[place].peer = *peer;
	}
}

/* Runs under the stats page's lock, which therefore also guards `by_hello`. */
static void count_stats_entry(const struct stats_entry *entry)
{
	const struct stats_description *what = &entry->description;
	bool counts = what->face != FACE_SOCKET && what->face != FACE_PROCESS && what->face != FACE_QUEUE_PAIR &&
	              what->path != STATS_UDP;
	struct report *report = counts ? report_in_use() : NULL;
	if (!report)
		return;
	report_count(what->path, 1, entry->sent.bytes, entry->received.bytes);
	if (what->path == STATS_TCP && report->hello_count++ < LISTED_MAX)
		report->by_hello[report->hello_count - 1] = *what;
}

void report_begin(void)
{
	if (settings()->reports)
		stats_watch_closing(count_stats_entry);
}

void report_stop_counting(const char *text)
{
	stopped_because = text;
}

void report_forget_parent(void)
{
	void *parents = pages ? atomic_exchange(&pages, NULL) : NULL;
	if (parents)
		pages_unmap(parents, sizeof(struct report));
}

static void print_totals(const char *path, const struct path_totals *totals)
{
	log_report("%s: %" PRIu64 " connection%s, %" PRIu64 " bytes sent, %" PRIu64 " received", path,
	           totals->connections, totals->connections == 1 ? "" : "s", totals->sent, totals->received);
}

static void print_connection(const union ip_address *local, const union ip_address *peer, const char *outcome,
                             const char *reason)
{
	char local_text[ADDRESS_TEXT_MAX], peer_text[ADDRESS_TEXT_MAX];
	log_report("%s to %s %s: %s", address_text(&local->any, local_text), address_text(&peer->any, peer_text),
	           outcome, reason);
}

static void print_group(const struct reason_group *group, enum report_kind kind, enum fallback_reason why)
{
	char text[FALLBACK_TEXT_MAX];
	const char *outcome = kind == STAYED_ON_TCP ? "stayed on tcp" : "went back to tcp";
	const struct reason_words *words = reason_words(why);
	uint32_t count = group->count;
	reason_text(why, kind == WENT_BACK_FOR_PEER, text);
	for (uint32_t i = 0; i < min_size(count, LISTED_MAX); i++)
		print_connection(&group->listed[i].local, &group->listed[i].peer, outcome, text);
	if (count > LISTED_MAX)
		log_report("%" PRIu32 " more %s: %s", count - LISTED_MAX, outcome, text);
	/* A few short connections are no cause to change anything. */
	if (words->remedy && count > (why == FALLBACK_SHORT ? LISTED_MAX : 0))
		log_report("remedy for %s: %s", words->code, words->remedy);
}

static void print_by_hello(const struct report *report)
{
	for (uint32_t i = 0; i < min_size(report->hello_count, LISTED_MAX); i++)
		print_connection(&report->by_hello[i].local, &report->by_hello[i].peer, "stayed on tcp",
		                 report->by_hello[i].reason);
	if (report->hello_count > LISTED_MAX)
		log_report("%" PRIu32 " more stayed on tcp; SHUNT_LOG=info gives each reason",
		           report->hello_count - LISTED_MAX);
}

bool report_claim(void)
{
	static _Atomic uint32_t printed_in;
	return settings()->reports && atomic_exchange(&printed_in, process_epoch) != process_epoch;
}

void report_print(void)
{
	static struct report nothing;
	stats_visit_open();
	if (!pages && settings()->report_pid != (uint32_t)process_id())
		return;
	const struct report *report = pages ? pages : &nothing;
	print_totals("shm", &report->by_path[STATS_SHM]);
	if (settings()->rdma_peers.count > 0 || report->by_path[STATS_RDMA].connections > 0)
		print_totals("rdma", &report->by_path[STATS_RDMA]);
	print_totals("tcp", &report->by_path[STATS_TCP]);
	for (enum report_kind kind = 0; kind < REPORT_KINDS; kind++)
		for (unsigned why = 0; why < RECORDED_REASONS; why++)
			print_group(&report->by_reason[kind][why], kind, why);
	print_by_hello(report);
	if (stopped_because)
		log_report("later connections and bytes stayed on tcp, uncounted: %s", stopped_because);
}
