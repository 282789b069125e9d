#include "cli/stat/totals_text.h"

#include "cli/stat/columns.h"
#include "cli/stat/text.h"

#include <inttypes.h>
#include <stdio.h>

enum { LINE_MAX_BYTES = 512 };

struct writer {
	void (*show)(const char *line, bool is_title, void *context);
	void *context;
};

static double bytes_by(const struct process_totals *totals, enum stats_path path)
{
	return (double)totals->counts.paths[path].sent + (double)totals->counts.paths[path].received;
}

static double all_bytes(const struct process_totals *totals)
{
	double sum = 0;
	for (enum stats_path path = 0; path < STATS_PATH_COUNT; path++)
		sum += bytes_by(totals, path);
	return sum;
}

double totals_fast_share(const struct snapshot *snapshot)
{
	double fast = 0, all = 0;
	for (size_t i = 0; i < snapshot->totals.count; i++) {
		const struct process_totals *totals = snapshot_totals(snapshot, i);
		fast += bytes_by(totals, STATS_SHM) + bytes_by(totals, STATS_RDMA);
		all += all_bytes(totals);
	}
	return all > 0 ? 100 * fast / all : -1;
}

/* Returns where the line goes on. */
static size_t begin_line(char line[LINE_MAX_BYTES], const struct process_totals *totals)
{
	return (size_t)snprintf(line, LINE_MAX_BYTES, "%7d  %s%*s", totals->pid, totals->process,
	                        PROCESS_NAME_MAX + 1 - text_width(totals->process), "");
}

static void show_paths(const struct writer *writer, const struct process_totals *totals)
{
	char line[LINE_MAX_BYTES];
	const size_t at = begin_line(line, totals);
	for (enum stats_path path = 0; path < STATS_PATH_COUNT; path++) {
		const struct path_counts *counts = &totals->counts.paths[path];
		if (!totals->open[path] && !counts->ended && bytes_by(totals, path) == 0)
			continue;
		snprintf(line + at, sizeof line - at, "%-4s %6zu %10" PRIu64 " %9s %9s %5.1f%%", stats_path_names[path],
		         totals->open[path], counts->ended, format_rough_bytes((double)counts->sent).text,
		         format_rough_bytes((double)counts->received).text,
		         bytes_by(totals, path) > 0 ? 100 * bytes_by(totals, path) / all_bytes(totals) : 0);
		writer->show(line, false, writer->context);
	}
}

static void show_fallbacks(const struct writer *writer, const struct process_totals *totals, bool *has_title)
{
	char line[LINE_MAX_BYTES];
	const size_t at = begin_line(line, totals);
	for (unsigned why = 0; why < RECORDED_REASONS; why++) {
		const struct reason_words *words = reason_words(why);
		if (!totals->counts.fallbacks[why])
			continue;
		if (!*has_title) {
			writer->show("", false, writer->context);
			writer->show("    PID  PROCESS           FALLBACKS  REASON", true, writer->context);
		}
		*has_title = true;
		snprintf(line + at, sizeof line - at, "%10" PRIu64 "  %s: %s%s%s", totals->counts.fallbacks[why],
		         words->code, words->text, words->remedy ? "; " : "", words->remedy ? words->remedy : "");
		writer->show(line, false, writer->context);
	}
}

void totals_as_text(const struct snapshot *snapshot, void (*show)(const char *line, bool is_title, void *context),
                    void *context)
{
	const struct writer writer = { show, context };
	bool has_title = false;
	show("    PID  PROCESS          PATH   OPEN      ENDED      SENT  RECEIVED  SHARE", true, context);
	for (size_t i = 0; i < snapshot->totals.count; i++)
		show_paths(&writer, snapshot_totals(snapshot, i));
	for (size_t i = 0; i < snapshot->totals.count; i++)
		show_fallbacks(&writer, snapshot_totals(snapshot, i), &has_title);
}
