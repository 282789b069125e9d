/* The output of shunt stat --json. docs/reference/stat.md describes the format. */
#include "cli/stat/views.h"

#include <jansson.h>

enum { FORMAT_VERSION = 1 };

static json_t *count_or_null(bool is_known, uint64_t count)
{
	return is_known ? json_integer((json_int_t)count) : json_null();
}

static json_t *describe_flow(const struct row *row, const struct row_flow *flow)
{
	return json_pack("{so so so}", "bytes", count_or_null(row->knows_bytes, flow->bytes), "messages",
	                 count_or_null(row->knows_messages, flow->messages), "sleeps",
	                 count_or_null(row->knows_messages, flow->sleeps));
}

static json_t *describe_row(const struct row *row)
{
	return json_pack("{si ss ss ss? ss? ss ss? ss ss? sb ss? so so}", "pid", row->pid, "process", row->process,
	                 "face", face_names[row->face], "local", row->local.text[0] ? row->local.text : NULL, "peer",
	                 row->peer.text[0] ? row->peer.text : NULL, "path", stats_path_names[row->path], "way",
	                 stats_way_names[row->way], "reason", row->reason, "code", row_code(row), "at_peer",
	                 row->is_peers && row_code(row), "remedy", row_remedy(row), "sent",
	                 describe_flow(row, &row->sent), "received", describe_flow(row, &row->received));
}

static json_t *describe_warning(const struct warning *warning)
{
	return json_pack("{si ss ss}", "pid", warning->pid, "process", warning->process, "text", warning->text);
}

static json_t *describe_totals(const struct process_totals *totals)
{
	json_t *paths = json_object(), *fallbacks = json_object();
	for (size_t path = 0; path < STATS_PATH_COUNT; path++) {
		const struct path_counts *counts = &totals->counts.paths[path];
		json_object_set_new(paths, stats_path_names[path],
		                    json_pack("{sI sI sI sI}", "open", (json_int_t)totals->open[path], "ended",
		                              (json_int_t)counts->ended, "sent", (json_int_t)counts->sent, "received",
		                              (json_int_t)counts->received));
	}
	for (unsigned why = 0; why < RECORDED_REASONS; why++)
		if (totals->counts.fallbacks[why])
			json_object_set_new(fallbacks, reason_words(why)->code,
			                    count_or_null(true, totals->counts.fallbacks[why]));
	return json_pack("{si ss so so}", "pid", totals->pid, "process", totals->process, "paths", paths, "fallbacks",
	                 fallbacks);
}

int stat_print_json(const struct snapshot *snapshot)
{
	json_t *connections = json_array(), *warnings = json_array(), *totals = json_array();
	bool is_whole = true;
	for (size_t i = 0; is_whole && i < snapshot->rows.count; i++)
		is_whole = json_array_append_new(connections, describe_row(snapshot_row(snapshot, i))) == 0;
	for (size_t i = 0; is_whole && i < snapshot->warnings.count; i++)
		is_whole = json_array_append_new(warnings, describe_warning(snapshot_warning(snapshot, i))) == 0;
	for (size_t i = 0; is_whole && i < snapshot->totals.count; i++)
		is_whole = json_array_append_new(totals, describe_totals(snapshot_totals(snapshot, i))) == 0;
	json_t *report = json_pack("{ss si so so so}", "format", "shunt-stat", "version", FORMAT_VERSION, "connections",
	                           connections, "totals", totals, "warnings", warnings);
	char *text = is_whole && report ? json_dumps(report, JSON_INDENT(2)) : NULL;
	json_decref(report);
	if (!text)
		return fail("out of memory");
	puts(text);
	free(text);
	return 0;
}
