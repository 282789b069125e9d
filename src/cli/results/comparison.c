#include "cli/results/comparison.h"

#include "cli/problem.h"
#include "cli/results/load.h"
#include "cli/results/noise.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { COMPARISON_VERSION = 1 };
/* The accepted probability of one or more false verdicts in the whole table. */
#define RISK 0.05
/* Keeps a ratio finite when the interval is huge, as it can be with only two repeats. */
#define EXPONENT_MAX 40

struct pair {
	bool by_time; /* compares median times; otherwise message rates */
	struct sample old, new;
	bool known;
};

static struct pair pair_of(const json_t *old_row, const json_t *new_row)
{
	const json_t *old = run_get(run_latency(old_row), "p50_by_repeat");
	const json_t *new = run_get(run_latency(new_row), "p50_by_repeat");
	struct pair pair = { .by_time = old && new };
	if (!pair.by_time) {
		old = run_get(old_row, "messages_per_second_by_repeat");
		new = run_get(new_row, "messages_per_second_by_repeat");
	}
	pair.known = sample_of(old, &pair.old) && sample_of(new, &pair.new);
	return pair;
}

/* A whole round trip beside half of one would look twice as slow for no reason. */
static bool times_are_alike(const json_t *old_row, const json_t *new_row)
{
	return !run_get(old_row, "round_trip_ns") == !run_get(new_row, "round_trip_ns");
}

static const char *why_no_verdict(const json_t *old_row, const json_t *new_row, const struct pair *pair)
{
	if (!times_are_alike(old_row, new_row))
		return "only one run has a fixed rate";
	if (!pair->known)
		return "a repeat measured nothing";
	if (pair->old.count < 2 || pair->new.count < 2)
		return "one repeat";
	if (!pair->by_time && (run_get(old_row, "rate_kept") || run_get(new_row, "rate_kept")))
		return "the rate was fixed";
	return NULL;
}

static json_t *factor(double exponent)
{
	return json_real(exp(fmax(-EXPONENT_MAX, fmin(exponent, EXPONENT_MAX))));
}

static void add_verdict(json_t *out, const struct pair *pair, double risk)
{
	double change = pair->new.mean - pair->old.mean, margin = noise_margin(&pair->old, &pair->new, risk);
	const char *direction = (change < 0) == pair->by_time ? "faster" : "slower";
	json_object_set_new(out, "ratio_low", factor(change - margin));
	json_object_set_new(out, "ratio_high", factor(change + margin));
	json_object_set_new(out, "verdict", json_string(fabs(change) > margin ? direction : "within noise"));
}

static json_t *compare_rows(const json_t *old_row, const json_t *new_row, double risk)
{
	struct pair pair = pair_of(old_row, new_row);
	const char *why_not = why_no_verdict(old_row, new_row, &pair);
	json_t *out =
		json_pack("{ss ss ss sI ss sn sn sn sn sn sn ss?}", "test", run_text(old_row, "test"), "variant",
	                  run_text(old_row, "variant"), "transport", run_text(old_row, "transport"), "size",
	                  (json_int_t)run_size(old_row), "measure", pair.by_time ? "p50_ns" : "messages_per_second",
	                  "old", "new", "ratio", "ratio_low", "ratio_high", "verdict", "no_verdict_because", why_not);
	if (pair.known && times_are_alike(old_row, new_row)) {
		json_object_set_new(out, "old", factor(pair.old.mean));
		json_object_set_new(out, "new", factor(pair.new.mean));
		json_object_set_new(out, "ratio", factor(pair.new.mean - pair.old.mean));
	}
	if (!why_not)
		add_verdict(out, &pair, risk);
	return out;
}

static json_t *rows_by_name(const json_t *run)
{
	const json_t *rows = run_get(run, "results");
	json_t *index = json_object();
	for (size_t i = 0; i < json_array_size(rows); i++)
		json_object_set(index, run_row_name(json_array_get(rows, i)).text, json_array_get(rows, i));
	return index;
}

static json_t *compare_common_rows(json_t *old_rows, const json_t *new_rows)
{
	const char *name;
	json_t *old_row, *results = json_array();
	double verdicts = 0;
	json_object_foreach(old_rows, name, old_row) {
		const json_t *new_row = json_object_get(new_rows, name);
		struct pair pair = pair_of(old_row, new_row);
		verdicts += new_row && !why_no_verdict(old_row, new_row, &pair);
	}
	/* Bonferroni's correction: among 40 rows, two would otherwise differ by luck alone. */
	double risk = RISK / fmax(verdicts, 1);
	json_object_foreach(old_rows, name, old_row)
		if (json_object_get(new_rows, name))
			json_array_append_new(results, compare_rows(old_row, json_object_get(new_rows, name), risk));
	return results;
}

static json_t *names_missing_from(json_t *rows, const json_t *others)
{
	const char *name;
	json_t *row, *names = json_array();
	json_object_foreach(rows, name, row)
		if (!json_object_get(others, name))
			json_array_append_new(names, json_string(name));
	return names;
}

/* The conditions of a run that could explain a difference. Options that only choose the rows or their repeats are left
 * out. */
static json_t *conditions_of(const json_t *run)
{
	static const char *const paths[] = { "server", "wait", "placement.relation" };
	static const char *const harmless[] = { "size", "all_sizes", "repeats", "sockets", "blocking", "nonblocking" };
	const json_t *conditions = run_get(run, "conditions");
	/* Files saved before --connections existed had one connection. */
	json_t *out = json_pack("{si}", "connections", 1);
	json_object_update(out, run_get(conditions, "options"));
	for (size_t i = 0; i < sizeof harmless / sizeof *harmless; i++)
		json_object_del(out, harmless[i]);
	for (size_t i = 0; i < sizeof paths / sizeof *paths; i++)
		if (run_get(conditions, paths[i]))
			json_object_set(out, paths[i], run_get(conditions, paths[i]));
	return out;
}

/* An option that a file lacks was off: null, false or 0. A number is the same written as 5 or as 5.0. */
static bool same_value(const json_t *one, const json_t *other)
{
	if (json_is_string(one) || json_is_string(other) || json_is_true(one) || json_is_true(other))
		return json_equal(one, other);
	return json_number_value(one) == json_number_value(other);
}

static json_t *differing_conditions(const json_t *old_run, const json_t *new_run)
{
	json_t *old = conditions_of(old_run), *new = conditions_of(new_run), *all = json_copy(old);
	json_t *differences = json_array(), *value;
	const char *name;
	json_object_update(all, new);
	json_object_foreach(all, name, value)
		if (!same_value(json_object_get(old, name), json_object_get(new, name)))
			json_array_append_new(differences,
			                      json_pack("{ss sO? sO?}", "name", name, "old", json_object_get(old, name),
			                                "new", json_object_get(new, name)));
	json_decref(all);
	json_decref(new);
	json_decref(old);
	return differences;
}

static json_t *describe_run(const char *file, const json_t *run)
{
	char shown[PATH_MAX];
	snprintf(shown, sizeof shown, "%s", file);
	make_printable(shown);
	return json_pack("{ss ss sI sO?}", "file", shown, "shunt", run_text(run, "shunt"), "repeats",
	                 (json_int_t)run_number(run, "conditions.options.repeats"), "error", run_get(run, "error"));
}

static json_t *new_document(const char *error)
{
	return json_pack("{ss si ss sb ss?}", "format", RUN_FORMAT "-comparison", "version", COMPARISON_VERSION,
	                 "shunt", SHUNT_VERSION, "ok", !error, "error", error);
}

json_t *comparison_failed(const char *error)
{
	return new_document(error);
}

static json_t *compare_runs(const char *old_file, const json_t *old, const char *new_file, const json_t *new)
{
	json_t *old_rows = rows_by_name(old), *new_rows = rows_by_name(new), *document = new_document(NULL);
	json_object_set_new(document, "method", json_string("Welch's t on logarithms, with Bonferroni's correction"));
	json_object_set_new(document, "confidence", json_real(1 - RISK));
	json_object_set_new(document, "old", describe_run(old_file, old));
	json_object_set_new(document, "new", describe_run(new_file, new));
	json_object_set_new(document, "differing_conditions", differing_conditions(old, new));
	json_object_set_new(document, "results", compare_common_rows(old_rows, new_rows));
	json_object_set_new(document, "only_in_old", names_missing_from(old_rows, new_rows));
	json_object_set_new(document, "only_in_new", names_missing_from(new_rows, old_rows));
	json_decref(new_rows);
	json_decref(old_rows);
	return document;
}

json_t *comparison_make(const char *old_file, const char *new_file)
{
	json_t *old = load_run(old_file), *new = old ? load_run(new_file) : NULL;
	json_t *document = new ? compare_runs(old_file, old, new_file, new) : NULL;
	json_decref(new);
	json_decref(old);
	if (!document || json_array_size(run_get(document, "results")))
		return document;
	json_decref(document);
	problem_set("'%.200s' and '%.200s' have no test, size and transport in common", old_file, new_file);
	return NULL;
}
