#include "cli/stat/columns.h"

#include "cli/stat/text.h"

#include <stdio.h>

const struct column_style column_styles[COLUMN_COUNT] = {
	[COLUMN_PID] = { "pid", "PID", NULL, true },
	[COLUMN_PROCESS] = { "process", "PROCESS", NULL, false },
	[COLUMN_FACE] = { "face", "FACE", NULL, false },
	[COLUMN_LOCAL] = { "local", "LOCAL", NULL, false },
	[COLUMN_PEER] = { "peer", "PEER", NULL, false },
	[COLUMN_PATH] = { "path", "PATH", NULL, false },
	[COLUMN_SENT] = { "sent", "SENT", "SENT/s", true },
	[COLUMN_RECEIVED] = { "received", "RECEIVED", "RECV/s", true },
	[COLUMN_MESSAGES] = { "messages", "MESSAGES", "MSGS/s", true },
	[COLUMN_SLEEPS] = { "sleeps", "SLEEPS", "SLEEPS/s", true },
	[COLUMN_WAY] = { "way", "WAY", NULL, false },
	[COLUMN_REASON] = { "reason", "REASON", NULL, false },
};

static bool is_measure(enum column column)
{
	return column >= COLUMN_SENT && column <= COLUMN_SLEEPS;
}

static double measure_in(enum column column, const struct row *row, bool as_rate)
{
	return row_measure(row, (enum measure)(column - COLUMN_SENT), as_rate);
}

/* NULL for a column of numbers. */
static const char *words_in(enum column column, const struct row *row)
{
	switch (column) {
	case COLUMN_PROCESS:
		return row->process;
	case COLUMN_FACE:
		return face_names[row->face];
	case COLUMN_LOCAL:
		return row->local.text;
	case COLUMN_PEER:
		return row->peer.text;
	case COLUMN_PATH:
		return stats_path_names[row->path];
	case COLUMN_WAY:
		return row->way ? stats_way_names[row->way] : "";
	case COLUMN_REASON:
		return row->reason;
	default:
		return NULL;
	}
}

struct quantity_text format_rough_bytes(double bytes)
{
	static const char *const units[] = { " B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB" };
	struct quantity_text out;
	size_t step = 0;
	for (; bytes >= 999.5 && step + 1 < sizeof units / sizeof *units; step++)
		bytes /= 1024;
	if (step)
		return format_figure(bytes, units[step]);
	snprintf(out.text, sizeof out.text, "%.0f B", bytes);
	return out;
}

const char *column_title(enum column column, bool as_rate)
{
	return as_rate && is_measure(column) ? column_styles[column].rate_title : column_styles[column].title;
}

const char *column_text(enum column column, const struct row *row, bool as_rate, struct quantity_text *room)
{
	const char *words = words_in(column, row);
	if (words)
		return *words ? words : "-";
	if (column == COLUMN_PID) {
		snprintf(room->text, sizeof room->text, "%d", row->pid);
		return room->text;
	}
	const double value = measure_in(column, row, as_rate);
	if (value < 0)
		return "-";
	*room = column == COLUMN_SENT || column == COLUMN_RECEIVED ? format_rough_bytes(value) : format_count(value);
	return room->text;
}

int column_width(enum column column, const struct snapshot *snapshot, bool as_rate)
{
	struct quantity_text room;
	int widest = text_width(column_title(column, as_rate));
	bool is_shown = column != COLUMN_WAY;
	for (size_t i = 0; i < snapshot->rows.count; i++) {
		const int width = text_width(column_text(column, snapshot_row(snapshot, i), as_rate, &room));
		widest = width > widest ? width : widest;
		is_shown |= snapshot_row(snapshot, i)->way != STATS_NO_WAY;
	}
	return is_shown ? widest : 0;
}

static int compare_in(enum column column, const struct row *a, const struct row *b, bool by_rates)
{
	const char *first = words_in(column, a), *second = words_in(column, b);
	if (first && second)
		return strverscmp(first, second);
	if (column == COLUMN_PID)
		return ORDER_OF(a->pid, b->pid);
	return ORDER_OF(measure_in(column, b, by_rates), measure_in(column, a, by_rates));
}

/* Ties are broken all the way, so that rows keep their places from one sample to the next. */
static int compare_rows(const void *a, const void *b, void *context)
{
	static const enum column tie_breakers[] = { COLUMN_PID, COLUMN_LOCAL, COLUMN_PEER };
	const struct order *order = context;
	int result = compare_in(order->column, order->is_reversed ? b : a, order->is_reversed ? a : b, order->by_rates);
	for (size_t i = 0; result == 0 && i < sizeof tie_breakers / sizeof *tie_breakers; i++)
		result = compare_in(tie_breakers[i], a, b, false);
	return result ? result : row_compare_identity(a, b);
}

void columns_sort(struct snapshot *snapshot, struct order order)
{
	if (snapshot->rows.count)
		qsort_r(snapshot->rows.items, snapshot->rows.count, sizeof(struct row), compare_rows, &order);
}
