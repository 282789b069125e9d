/* The connections in Prometheus's text format. One repeated series makes a collector refuse the whole file, so rows
 * with the same labels are added together. */
#include "cli/stat/views.h"

#include <inttypes.h>
#include <stdio.h>

static const struct counter {
	const char *name, *help;
	size_t offset; /* in a row_flow */
} counters[] = {
	{ "shunt_connection_bytes_total", "Bytes that the program has sent or received.",
	  offsetof(struct row_flow, bytes) },
	{ "shunt_connection_messages_total", "Messages, accesses, or calls that moved bytes.",
	  offsetof(struct row_flow, messages) },
	{ "shunt_connection_sleeps_total", "Waits that gave up spinning.", offsetof(struct row_flow, sleeps) },
};

/* The path is not a label of the counters, or a series would break each time that its connection changed path. */
static int compare_counter_labels(const struct row *a, const struct row *b)
{
	if (a->pid != b->pid || a->face != b->face)
		return a->pid != b->pid ? ORDER_OF(a->pid, b->pid) : ORDER_OF(a->face, b->face);
	const int result = strcmp(a->local.text, b->local.text);
	return result ? result : strcmp(a->peer.text, b->peer.text);
}

static int compare_all_labels(const void *first, const void *second)
{
	const struct row *a = first, *b = second;
	const int result = compare_counter_labels(a, b);
	if (result)
		return result;
	return a->path != b->path ? ORDER_OF(a->path, b->path) : strcmp(a->reason, b->reason);
}

static void print_head(const char *name, const char *type, const char *help)
{
	printf("# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* `value` has been through text_clean, so it has no newline to escape. */
static void print_label(const char *name, const char *value)
{
	printf(",%s=\"", name);
	for (; *value; value++) {
		if (*value == '"' || *value == '\\')
			putchar_unlocked('\\');
		putchar_unlocked(*value);
	}
	putchar_unlocked('"');
}

static void begin_series(const char *name, const struct row *row)
{
	printf("%s{pid=\"%d\"", name, row->pid);
	print_label("process", row->process);
	printf(",face=\"%s\",local=\"%s\",peer=\"%s\"", face_names[row->face], row->local.text, row->peer.text);
}

static void print_summary(const struct snapshot *snapshot)
{
	size_t counts[STATS_PATH_COUNT];
	snapshot_count_paths(snapshot, counts);
	print_head("shunt_connections", "gauge", "Ends of connections on each path.");
	for (size_t path = 0; path < STATS_PATH_COUNT; path++)
		printf("shunt_connections{path=\"%s\"} %zu\n", stats_path_names[path], counts[path]);
	print_head("shunt_unreadable_processes", "gauge",
	           "Processes whose counters are damaged or of another version.");
	printf("shunt_unreadable_processes %zu\n", snapshot->warnings.count);
}

static void print_paths(const struct snapshot *snapshot)
{
	print_head("shunt_connection_info", "gauge", "The path that a connection is on, and why.");
	for (size_t i = 0; i < snapshot->rows.count; i++) {
		const struct row *row = snapshot_row(snapshot, i);
		if (i > 0 && compare_all_labels(row - 1, row) == 0)
			continue;
		begin_series("shunt_connection_info", row);
		print_label("path", stats_path_names[row->path]);
		print_label("reason", row->reason);
		print_label("code", row_code(row) ? row_code(row) : "");
		puts("} 1");
	}
}

static uint64_t count_in(const struct row_flow *flow, const struct counter *counter)
{
	return *(const uint64_t *)((const char *)flow + counter->offset);
}

static void print_counter(const struct snapshot *snapshot, const struct counter *counter)
{
	uint64_t sent = 0, received = 0;
	bool is_known = false;
	print_head(counter->name, "counter", counter->help);
	for (size_t i = 0; i < snapshot->rows.count; i++) {
		const struct row *row = snapshot_row(snapshot, i);
		is_known |=
			counter->offset == offsetof(struct row_flow, bytes) ? row->knows_bytes : row->knows_messages;
		sent += count_in(&row->sent, counter);
		received += count_in(&row->received, counter);
		if (!is_known || (i + 1 < snapshot->rows.count && compare_counter_labels(row, row + 1) == 0))
			continue;
		begin_series(counter->name, row);
		printf(",direction=\"sent\"} %" PRIu64 "\n", sent);
		begin_series(counter->name, row);
		printf(",direction=\"received\"} %" PRIu64 "\n", received);
		sent = received = 0;
		is_known = false;
	}
}

static void print_total(const char *name, const struct process_totals *totals, const char *label, const char *value,
                        const char *direction, uint64_t count)
{
	printf("%s{pid=\"%d\"", name, totals->pid);
	print_label("process", totals->process);
	print_label(label, value);
	if (direction)
		print_label("direction", direction);
	printf("} %" PRIu64 "\n", count);
}

static void print_totals(const struct snapshot *snapshot)
{
	const struct process_totals *all = snapshot->totals.items;
	print_head("shunt_connections_total", "counter",
	           "Connections that have ended, by the fastest path that they used.");
	for (size_t i = 0; i < snapshot->totals.count; i++)
		for (size_t path = 0; path < STATS_PATH_COUNT; path++)
			print_total("shunt_connections_total", &all[i], "path", stats_path_names[path], NULL,
			            all[i].counts.paths[path].ended);
	print_head("shunt_bytes_total", "counter", "Bytes that a process has sent or received by each path.");
	for (size_t i = 0; i < snapshot->totals.count; i++)
		for (size_t path = 0; path < STATS_PATH_COUNT; path++) {
			const struct path_counts *counts = &all[i].counts.paths[path];
			print_total("shunt_bytes_total", &all[i], "path", stats_path_names[path], "sent", counts->sent);
			print_total("shunt_bytes_total", &all[i], "path", stats_path_names[path], "received",
			            counts->received);
		}
	print_head("shunt_fallbacks_total", "counter", "Returns to TCP, and connections that ended without moving.");
	for (size_t i = 0; i < snapshot->totals.count; i++)
		for (unsigned why = 0; why < RECORDED_REASONS; why++)
			if (all[i].counts.fallbacks[why])
				print_total("shunt_fallbacks_total", &all[i], "reason", reason_words(why)->code, NULL,
				            all[i].counts.fallbacks[why]);
}

void stat_print_prometheus(struct snapshot *snapshot)
{
	array_sort(&snapshot->rows, sizeof(struct row), compare_all_labels);
	print_summary(snapshot);
	if (snapshot->totals.count)
		print_totals(snapshot);
	print_paths(snapshot);
	for (size_t i = 0; i < sizeof counters / sizeof *counters; i++)
		print_counter(snapshot, &counters[i]);
}
