#include "cli/results/chart.h"

#include "cli/problem.h"
#include "cli/results/plot.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

/* A percentile with fewer samples beyond it than TAIL_SAMPLES_MIN is mostly chance, and is not plotted. */
enum { TAIL_SAMPLES_MIN = 5, MEDIAN_PER_MILLION = 500000, SIZE_TICKS_MAX = 6 };
/* A logarithmic axis has no 0, and nothing that was measured is this small. */
#define VALUE_MIN 1e-12

static bool text_is(const json_t *object, const char *path, const char *text)
{
	return strcmp(run_text(object, path), text) == 0;
}

static void list_once(json_t *charts, const json_t *row, const char *kind)
{
	for (size_t i = 0; i < json_array_size(charts); i++) {
		const json_t *chart = json_array_get(charts, i);
		if (text_is(chart, "variant", run_text(row, "variant")) && text_is(chart, "kind", kind))
			return;
	}
	json_array_append_new(charts, json_pack("{ss ss}", "variant", run_text(row, "variant"), "kind", kind));
}

json_t *chart_list(const json_t *rows)
{
	json_t *charts = json_array();
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i);
		if (text_is(row, "test", "latency")) {
			list_once(charts, row, "latency");
			list_once(charts, row, "percentiles");
		} else if (text_is(row, "test", "bandwidth")) {
			list_once(charts, row, "bandwidth");
		}
	}
	return charts;
}

int chart_check_curve_size(const json_t *run, uint64_t curve_size)
{
	const json_t *rows = run_get(run, "results");
	for (size_t i = 0; i < json_array_size(rows); i++)
		if (run_latency(json_array_get(rows, i)) && run_size(json_array_get(rows, i)) == curve_size)
			return 0;
	return curve_size == UINT64_MAX ? 0 : fail("that run has no latency at %s", format_bytes(curve_size).text);
}

/* "200 ns" and not "200.0 ns": three figures at most. */
static struct quantity_text format_scaled(double value, const char *const units[4])
{
	struct quantity_text out;
	size_t step = 0;
	for (; step < 3 && value >= 999.5; step++)
		value /= 1000;
	snprintf(out.text, sizeof out.text, "%.*g %s", value < 999.5 ? 3 : 5, value, units[step]);
	return out;
}

static struct quantity_text format_time(double ns)
{
	return format_scaled(ns, (const char *const[]){ "ns", "us", "ms", "s" });
}

static struct quantity_text format_rate(double gigabits)
{
	return format_scaled(gigabits * 1e6, (const char *const[]){ "kb/s", "Mb/s", "Gb/s", "Tb/s" });
}

/* A transport looks the same in every chart. */
static unsigned style_of(const char *transport, size_t position)
{
	static const char *const known[] = { "shunt-shm", "shunt-rdma", "shunt-tcp", "kernel-tcp", "kernel-unix" };
	enum { KNOWN = sizeof known / sizeof *known };
	for (unsigned i = 0; i < KNOWN; i++)
		if (strcmp(known[i], transport) == 0)
			return i;
	return KNOWN + (unsigned)position % (PLOT_SERIES_MAX - KNOWN);
}

static void add_point(struct plot *plot, const json_t *row, double x, double y)
{
	const char *transport = run_text(row, "transport");
	size_t i = 0;
	while (i < plot->series_count && strcmp(plot->series[i].name, transport) != 0)
		i++;
	if (y < VALUE_MIN || i == PLOT_SERIES_MAX || plot->series[i].count == PLOT_POINTS_MAX)
		return;
	struct plot_series *series = &plot->series[i];
	if (i == plot->series_count) {
		plot->series_count++;
		series->name = transport;
		series->style = style_of(transport, i);
		series->dashed = strncmp(transport, "kernel", strlen("kernel")) == 0;
	}
	size_t place = series->count++;
	for (; place && series->points[place - 1].x > x; place--)
		series->points[place] = series->points[place - 1];
	series->points[place] = (struct plot_point){ x, y };
}

static void add_tick(struct plot *plot, double x, const char *label)
{
	size_t place = 0;
	while (place < plot->tick_count && plot->ticks[place].x < x)
		place++;
	struct plot_tick *tick = &plot->ticks[place];
	if (plot->tick_count == PLOT_POINTS_MAX || (place < plot->tick_count && tick->x == x))
		return;
	memmove(tick + 1, tick, (plot->tick_count++ - place) * sizeof *tick);
	tick->x = x;
	snprintf(tick->label.text, sizeof tick->label.text, "%s", label);
}

static uint64_t smallest_size(const json_t *rows, uint64_t from)
{
	uint64_t smallest = UINT64_MAX;
	for (size_t i = 0; i < json_array_size(rows); i++) {
		uint64_t size = run_size(json_array_get(rows, i));
		if (size >= from && size < smallest)
			smallest = size;
	}
	return smallest;
}

/* With one size there is no line to draw, so the transports stand side by side with their figures. */
static void spread_transports(struct plot *plot)
{
	plot->tick_count = 0;
	plot->shows_values = true;
	plot->x_title = "transport";
	for (size_t i = 0; i < plot->series_count; i++) {
		plot->series[i].points[0].x = (double)i;
		add_tick(plot, (double)i, plot->series[i].name);
	}
}

static void plot_against_size(struct plot *plot, const json_t *rows, const char *variant, const char *test)
{
	uint64_t smallest = smallest_size(rows, 1), size = 0;
	/* Empty messages stand two doublings to the left of the next size. */
	double zero_x = log2((double)smallest) - 2;
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i);
		double y = strcmp(test, "latency") == 0 ? run_number(run_latency(row), "p50")
		                                        : run_number(row, "gigabits_per_second");
		if (y < VALUE_MIN)
			continue;
		size = run_size(row);
		double x = size ? log2((double)size) : zero_x;
		add_point(plot, row, x, y);
		add_tick(plot, x, format_bytes(size).text);
	}
	plot->x_title = "message size (log scale)";
	if (plot->tick_count == 1) {
		snprintf(plot->title, sizeof plot->title, "%s %s at %s", variant, test, format_bytes(size).text);
		spread_transports(plot);
		return;
	}
	snprintf(plot->title, sizeof plot->title, "%s %s against size", variant, test);
	if (plot->tick_count <= SIZE_TICKS_MAX)
		return;
	double last_x = plot->ticks[plot->tick_count - 1].x;
	plot->tick_count = 0;
	if (smallest_size(rows, 0) == 0)
		add_tick(plot, zero_x, "0 B");
	for (int power = (int)ceil(log2((double)smallest)); power <= last_x; power++)
		add_tick(plot, power, format_bytes(UINT64_C(1) << power).text);
}

/* The x position of a percentile: 90%, 99% and 99.9% are evenly spaced, which spreads out the tail. */
static double nines(unsigned per_million)
{
	return -log10(1 - per_million / 1e6);
}

static void plot_percentiles(struct plot *plot, const json_t *rows, const char *variant, uint64_t size)
{
	static const struct percentile ticks[] = { { "50%", 500000 },   { "90%", 900000 },    { "99%", 990000 },
		                                   { "99.9%", 999000 }, { "99.99%", 999900 }, { "99.999%", 999990 } };
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i), *latency = run_latency(row);
		for (const struct percentile *p = run_percentiles; p->field && run_size(row) == size; p++) {
			double beyond = run_number(latency, "samples") * (1e6 - p->per_million) / 1e6;
			if (p->per_million <= MEDIAN_PER_MILLION || beyond >= TAIL_SAMPLES_MIN)
				add_point(plot, row, nines(p->per_million), run_number(latency, p->field));
		}
	}
	for (size_t i = 0; i < sizeof ticks / sizeof *ticks; i++)
		add_tick(plot, nines(ticks[i].per_million), ticks[i].field);
	plot->x_title = "percentile";
	snprintf(plot->title, sizeof plot->title, "%s latency by percentile at %s", variant, format_bytes(size).text);
}

__attribute__((format(printf, 2, 3))) static void append(char text[PLOT_TEXT_MAX], const char *format, ...)
{
	size_t used = strlen(text);
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text + used, PLOT_TEXT_MAX - used, format, arguments);
	va_end(arguments);
}

static void describe_conditions(struct plot *plot, const json_t *run, bool rate_missed)
{
	const json_t *conditions = run_get(run, "conditions"), *options = run_get(conditions, "options");
	double repeats = run_number(options, "repeats");
	append(plot->subtitle, "%s; %s; %.0f repeat%s", run_text(conditions, "placement.relation"),
	       run_text(conditions, "wait"), repeats, repeats == 1 ? "" : "s");
	if (run_number(options, "connections") > 1)
		append(plot->subtitle, "; %.0f connections", run_number(options, "connections"));
	if (run_number(options, "rate") > 0)
		append(plot->subtitle, "; %.0f round trips a second%s", run_number(options, "rate"),
		       rate_missed ? ", not always kept" : "");
	if (run_flag(options, "verify"))
		append(plot->subtitle, "; verifying");
	append(plot->footnote, "%sshunt %s", run_flag(run, "ok") ? "" : "This run failed part of the way; ",
	       run_text(run, "shunt"));
	if (run_get(conditions, "server"))
		append(plot->footnote, ", against %s", run_text(conditions, "server"));
}

static const char *y_title(bool is_bandwidth, bool is_curve, bool whole_trips)
{
	if (is_bandwidth)
		return "payload rate (log scale; higher is better)";
	if (is_curve)
		return whole_trips ? "round trip (log scale; lower is better)"
		                   : "half round trip (log scale; lower is better)";
	return whole_trips ? "median round trip (log scale; lower is better)"
	                   : "median half round trip (log scale; lower is better)";
}

void chart_draw(FILE *out, const json_t *chart, const json_t *run, uint64_t curve_size)
{
	bool is_bandwidth = text_is(chart, "kind", "bandwidth"), is_curve = text_is(chart, "kind", "percentiles");
	const char *variant = run_text(chart, "variant"), *test = is_bandwidth ? "bandwidth" : "latency";
	const json_t *all = run_get(run, "results");
	json_t *rows = json_array();
	bool rate_missed = false;
	for (size_t i = 0; i < json_array_size(all); i++) {
		json_t *row = json_array_get(all, i);
		if (!text_is(row, "variant", variant) || !text_is(row, "test", test))
			continue;
		json_array_append(rows, row);
		rate_missed |= run_get(row, "rate_kept") && !run_flag(row, "rate_kept");
	}
	struct plot plot = {
		.format_y = is_bandwidth ? format_rate : format_time,
		.y_title = y_title(is_bandwidth, is_curve, run_get(json_array_get(rows, 0), "round_trip_ns")),
	};
	if (is_curve)
		plot_percentiles(&plot, rows, variant, curve_size == UINT64_MAX ? smallest_size(rows, 0) : curve_size);
	else
		plot_against_size(&plot, rows, variant, test);
	describe_conditions(&plot, run, rate_missed);
	if (plot.series_count)
		plot_write(out, &plot);
	json_decref(rows);
}
