#include "cli/stat/scan.h"

#include "base/clock.h"
#include "cli/stat/causes.h"

struct scan {
	const struct filter *filter;
	struct snapshot *snapshot;
	struct census census;
};

static int add_row(struct scan *scan, const struct socket_holder *holder, struct row *row)
{
	if (!filter_allows_ports(scan->filter, row))
		return 0;
	if (row->face == FACE_SOCKET && row->path == STATS_TCP && row->why != FALLBACK_UNKNOWN)
		cause_explain(&scan->census, holder, row);
	return array_append(&scan->snapshot->rows, row, sizeof *row);
}

static int add_warning(struct scan *scan, const struct census_process *process)
{
	struct warning warning = { .pid = process->inspection.pid };
	memcpy(warning.process, process->clean_name, sizeof warning.process);
	memcpy(warning.text, process->inspection.page.warning, sizeof warning.text);
	return array_append(&scan->snapshot->warnings, &warning, sizeof warning);
}

static int add_entries(struct scan *scan, struct census_process *process)
{
	const struct row *entries = process->inspection.page.rows.items;
	int result = 0;
	for (size_t i = 0; result == 0 && i < process->inspection.page.rows.count; i++) {
		struct row row = entries[i];
		if (row.face != FACE_PROCESS)
			result = add_row(scan, &(struct socket_holder){ row.inode, process, &entries[i], -1 }, &row);
	}
	return result;
}

/* Those that have no stats slot. A socket with several descriptors or holders is listed once, so that sums are right.
 */
static int add_plain_sockets(struct scan *scan, struct census_process *process)
{
	const struct held_socket *held = process->inspection.sockets.items;
	for (size_t i = 0; i < process->inspection.sockets.count; i++) {
		struct tcp_socket *found = tcp_sockets_find(&scan->census.tcp, held[i].inode);
		if (!found || found->is_listener || found->is_listed ||
		    census_holder(&scan->census, held[i].inode)->entry)
			continue;
		found->is_listed = true;
		struct row row = { .pid = process->inspection.pid,
			           .inode = found->inode,
			           .face = FACE_SOCKET,
			           .path = STATS_TCP,
			           .knows_bytes = found->knows_bytes,
			           .sent.bytes = found->sent,
			           .received.bytes = found->received,
			           .local = row_address_of(&found->local),
			           .peer = row_address_of(&found->peer) };
		memcpy(row.process, process->clean_name, PROCESS_NAME_MAX);
		if (add_row(scan, &(struct socket_holder){ row.inode, process, NULL, held[i].fd }, &row) != 0)
			return FAILED;
	}
	return 0;
}

static int add_totals(struct scan *scan, const struct census_process *process, size_t first_row)
{
	struct process_totals totals = { .pid = process->inspection.pid, .counts = process->inspection.page.totals };
	memcpy(totals.process, process->clean_name, PROCESS_NAME_MAX);
	for (size_t i = first_row; i < scan->snapshot->rows.count; i++) {
		const struct row *row = snapshot_row(scan->snapshot, i);
		totals.open[row->path] += row->face != FACE_QUEUE_PAIR;
	}
	return array_append(&scan->snapshot->totals, &totals, sizeof totals);
}

static int add_process(struct scan *scan, struct census_process *process)
{
	const struct inspection *inspection = &process->inspection;
	const struct stats_copy *page = &inspection->page;
	const size_t first_row = scan->snapshot->rows.count;
	if (!filter_allows_process(scan->filter, inspection->pid, inspection->name) &&
	    !filter_allows_process(scan->filter, inspection->pid, process->clean_name))
		return 0;
	int result = add_entries(scan, process);
	/* If the stats page is unreadable, any of the sockets might be in it, on any path. */
	if (result == 0 && inspection->has_preload && (!page->warning[0] || page->rows.count))
		result = add_plain_sockets(scan, process);
	if (result == 0 && page->has_totals && scan->filter->port_count == 0)
		result = add_totals(scan, process, first_row);
	return result == 0 && page->warning[0] ? add_warning(scan, process) : result;
}

int scan_processes(const struct filter *filter, struct snapshot *out)
{
	struct scan scan = { .filter = filter, .snapshot = out };
	*out = (struct snapshot){ .taken_ns = clock_now() };
	int result = census_take(false, &scan.census);
	for (size_t i = 0; result == 0 && i < scan.census.processes.count; i++)
		result = add_process(&scan, census_process_at(&scan.census, i));
	census_free(&scan.census);
	if (result != 0)
		snapshot_free(out);
	return result;
}
