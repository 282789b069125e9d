/* Prints the document of a comparison (comparison.h) as a table. */
#include "cli/colour.h"
#include "cli/quantity.h"
#include "cli/results/comparison.h"

#include <stdlib.h>
#include <string.h>

#define COLUMNS "%8s  %-11s %9s %9s %7s %16s  "
enum { NAMES_SHOWN_MAX = 3 };

static void print_run(const json_t *comparison, const char *which)
{
	const json_t *run = run_get(comparison, which);
	double repeats = run_number(run, "repeats");
	printf("%s: %s (shunt %s, %.0f repeat%s)\n", which, run_text(run, "file"), run_text(run, "shunt"), repeats,
	       repeats == 1 ? "" : "s");
	if (run_get(run, "error"))
		colour_print(stdout, COLOUR_YELLOW, "     That run failed part of the way: %s\n",
		             run_text(run, "error"));
}

static void print_value(const json_t *value)
{
	if (json_is_string(value))
		printf("'%s'", json_string_value(value));
	else if (json_is_number(value))
		printf("%.15g", json_number_value(value));
	else if (json_is_boolean(value))
		fputs(json_is_true(value) ? "on" : "off", stdout);
	else
		fputs("none", stdout);
}

static void print_differing_conditions(const json_t *differences)
{
	if (json_array_size(differences))
		colour_print(stdout, COLOUR_YELLOW, "The runs were made differently, which may explain any change:\n");
	for (size_t i = 0; i < json_array_size(differences); i++) {
		const json_t *difference = json_array_get(differences, i);
		printf("  %s: ", run_text(difference, "name"));
		print_value(run_get(difference, "old"));
		fputs(", then ", stdout);
		print_value(run_get(difference, "new"));
		putchar('\n');
	}
}

static bool is_by_time(const json_t *row)
{
	return strcmp(run_text(row, "measure"), "p50_ns") == 0;
}

static struct quantity_text figure(const json_t *row, const char *which)
{
	if (!run_get(row, which))
		return (struct quantity_text){ "-" };
	return is_by_time(row) ? format_duration(run_number(row, which)) : format_count(run_number(row, which));
}

static struct quantity_text change(const json_t *row, const char *which)
{
	struct quantity_text out = { "-" };
	double percent = (run_number(row, which) - 1) * 100;
	if (percent >= 9999.5)
		return (struct quantity_text){ ">9999%" };
	if (run_get(row, which))
		snprintf(out.text, sizeof out.text, "%+.*f%%", percent > -9.95 && percent < 9.95, percent);
	return out;
}

static void print_row(const json_t *row, bool first_of_size)
{
	char interval[3 * QUANTITY_MAX] = "-";
	const char *verdict = run_text(row, "verdict");
	if (*verdict)
		snprintf(interval, sizeof interval, "%s to %s", change(row, "ratio_low").text,
		         change(row, "ratio_high").text);
	printf(COLUMNS, first_of_size ? format_bytes(run_size(row)).text : "", run_text(row, "transport"),
	       figure(row, "old").text, figure(row, "new").text, change(row, "ratio").text, interval);
	if (!*verdict)
		printf("none: %s", run_text(row, "no_verdict_because"));
	else if (strcmp(verdict, "within noise") == 0)
		fputs(verdict, stdout);
	else
		colour_print(stdout, strcmp(verdict, "faster") == 0 ? COLOUR_GREEN : COLOUR_RED, "%s", verdict);
	putchar('\n');
}

static bool same_text(const json_t *one, const json_t *other, const char *path)
{
	return strcmp(run_text(one, path), run_text(other, path)) == 0;
}

static void print_rows(const json_t *rows)
{
	printf("\n" COLUMNS "verdict\n", "size", "transport", "old", "new", "change", "interval");
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i), *previous = i ? json_array_get(rows, i - 1) : NULL;
		bool first_of_kind = !same_text(row, previous, "variant") || !same_text(row, previous, "test") ||
		                     !same_text(row, previous, "measure");
		if (first_of_kind)
			printf("%s %s (%s)\n", run_text(row, "variant"), run_text(row, "test"),
			       is_by_time(row) ? "p50" : "msg/s");
		print_row(row, first_of_kind || run_size(row) != run_size(previous));
	}
}

/* Counts the rows that have this verdict and whose transport starts with `prefix`. */
static size_t count_verdicts(const json_t *rows, const char *verdict, const char *prefix)
{
	size_t count = 0;
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i);
		count += strcmp(run_text(row, "verdict"), verdict) == 0 &&
		         strncmp(run_text(row, "transport"), prefix, strlen(prefix)) == 0;
	}
	return count;
}

static void print_summary(const json_t *comparison)
{
	const json_t *rows = run_get(comparison, "results");
	size_t unjudged = count_verdicts(rows, "", "");
	if (unjudged == json_array_size(rows)) {
		puts("\nNo verdict: that takes two runs made alike, with --repeats 2 or more each.");
		return;
	}
	printf("\n%zu faster, %zu slower, %zu within noise", count_verdicts(rows, "faster", ""),
	       count_verdicts(rows, "slower", ""), count_verdicts(rows, "within noise", ""));
	if (unjudged)
		printf(", %zu with no verdict", unjudged);
	printf(".\nA change exceeds the noise if its interval leaves out 0. The intervals hold\n"
	       "together at %.0f%%: %s.\n",
	       run_number(comparison, "confidence") * 100, run_text(comparison, "method"));
	if (count_verdicts(rows, "faster", "kernel") || count_verdicts(rows, "slower", "kernel"))
		colour_print(stdout, COLOUR_YELLOW,
		             "The kernel's transports changed too, so the cause may not be shunt.\n");
}

static void print_unmatched(const json_t *names, const char *which)
{
	size_t count = json_array_size(names);
	if (count)
		printf("Only in the %s run:\n", which);
	for (size_t i = 0; i < count && i < NAMES_SHOWN_MAX; i++)
		printf("  %s\n", json_string_value(json_array_get(names, i)));
	if (count > NAMES_SHOWN_MAX)
		printf("  and %zu more\n", count - NAMES_SHOWN_MAX);
}

void comparison_print_table(const json_t *comparison)
{
	print_run(comparison, "old");
	print_run(comparison, "new");
	print_differing_conditions(run_get(comparison, "differing_conditions"));
	print_rows(run_get(comparison, "results"));
	print_summary(comparison);
	print_unmatched(run_get(comparison, "only_in_old"), "old");
	print_unmatched(run_get(comparison, "only_in_new"), "new");
}
