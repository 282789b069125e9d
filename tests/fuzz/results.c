/* Saved results. A file is refused with a sentence, or else it can be shown, drawn, compared, saved and opened again.
 */
#include <math.h>
#include <stdlib.h>

#include "cli/bench/table.h"
#include "cli/problem.h"
#include "cli/results/chart.h"
#include "cli/results/comparison.h"
#include "cli/results/load.h"
#include "cli/results/run.h"
#include "cli/results/schema.h"
#include "cli/results/sheet.h"
#include "fuzz/harness/target.h"
#include "support/random.h"

#define SAVED TESTS_FOLDER "/cli/saved/"

/* An input that starts with this is a list of edits to a sound run, which leave it well-formed. */
enum { EDITS = 1, SCRIPT_SEEDS = 16, SCRIPT_SIZE = 24 };

static json_t *sound_run;

static char *written_by(void (*write)(FILE *, const json_t *), const json_t *run)
{
	struct capture capture;
	FILE *stream = NULL;
	capture_begin(&capture, &stream);
	write(stream, run);
	return capture_end(&capture);
}

static json_t *load(const void *bytes, size_t size)
{
	problem_clear();
	json_t *run = load_run(file_holding(0, bytes, size));
	require(run ? !*problem_text() : *problem_text() && is_harmless_text(problem_text()));
	return run;
}

/* Saving rounds numbers, and a cell cannot hold empty text or the spaces around it. Nothing changes after that. */
static void check_round_trip(void (*write)(FILE *, const json_t *), const json_t *run)
{
	char *texts[3] = { written_by(write, run) };
	for (size_t i = 1; i < COUNT_OF(texts); i++) {
		json_t *reopened = load(texts[i - 1], strlen(texts[i - 1]));
		if (!reopened && i == 1 && write == sheet_write && run != sound_run)
			break;
		require(json_array_size(run_get(reopened, "results")) == json_array_size(run_get(run, "results")));
		texts[i] = written_by(write, reopened);
		json_decref(reopened);
	}
	require(!texts[1] || strcmp(texts[1], texts[2]) == 0);
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		free(texts[i]);
}

static void check_charts(const json_t *run)
{
	json_t *charts = chart_list(run_get(run, "results"));
	for (size_t i = 0; i < json_array_size(charts); i++) {
		struct capture capture;
		FILE *stream = NULL;
		capture_begin(&capture, &stream);
		chart_draw(stream, json_array_get(charts, i), run, UINT64_MAX);
		char *chart = capture_end(&capture);
		require(is_harmless_text(chart) && !strstr(chart, "=\"nan\"") && !strstr(chart, "=\"-nan\"") &&
		        !strstr(chart, "=\"inf\"") && !strstr(chart, "=\"-inf\""));
		free(chart);
	}
	json_decref(charts);
}

static void check_tables(const json_t *run, const char *file)
{
	struct capture capture;
	json_t *comparison = comparison_make(SAVED "version-1.json", file);
	require(comparison || *problem_text());
	capture_begin(&capture, &stdout);
	table_print(run);
	if (comparison)
		comparison_print_table(comparison);
	char *tables = capture_end(&capture);
	require(*tables && is_harmless_text(tables));
	json_decref(comparison);
	free(tables);
}

static void check_file(const void *bytes, size_t size, size_t use)
{
	json_t *run = load(bytes, size);
	if (!run)
		return;
	if (use == 0)
		check_tables(run, file_holding(1, bytes, size));
	else if (use == 1)
		check_charts(run);
	else
		check_round_trip(use == 2 ? run_write_json : sheet_write, run);
	json_decref(run);
}

static json_t *take_value(struct input *input, enum field_type type)
{
	if (type == FIELD_COUNT)
		return json_integer((json_int_t)take_number(input));
	if (type == FIELD_NUMBER) {
		double digits = take_byte(input);
		return json_real(take_flag(input) ? ldexp(digits, 56 - (int)take_size(input, 1140)) : digits);
	}
	if (type == FIELD_FLAG)
		return json_boolean(take_flag(input));
	if (type == FIELD_NUMBERS) {
		json_t *list = json_array(), *number = take_value(input, FIELD_NUMBER);
		for (size_t count = take_size(input, 256); count > 0; count--)
			json_array_append(list, number);
		json_decref(number);
		json_array_append_new(list, take_value(input, FIELD_NUMBER));
		return list;
	}
	if (type == FIELD_GROUP)
		return json_null();
	char *line = take_line(input);
	json_t *text = json_string(line);
	free(line);
	return text ? text : json_string("");
}

static void edit_field(struct input *input, json_t *object, const struct field *fields)
{
	size_t count = 0;
	while (fields[count].path)
		count++;
	const struct field *field = &fields[take_below(input, count)];
	json_t *map = run_get(object, field->path);
	if (field->type != FIELD_MAP) {
		run_set(object, field->path, take_value(input, field->type));
	} else if (json_object_size(map) > 0) {
		void *member = json_object_iter(map);
		for (size_t skip = take_below(input, json_object_size(map)); skip > 0; skip--)
			member = json_object_iter_next(map, member);
		json_object_iter_set_new(map, member,
		                         take_value(input, (enum field_type)take_below(input, FIELD_NUMBERS)));
	}
}

static void edit(struct input *input, json_t *run)
{
	enum { ROWS_MAX = 300 };
	json_t *rows = run_get(run, "results");
	size_t kind = take_below(input, 8), index = take_below(input, json_array_size(rows));
	json_t *row = json_array_get(rows, index);
	if (kind == 0) {
		edit_field(input, run, run_fields);
	} else if (kind == 1) {
		bool is_size = take_flag(input);
		for (size_t count = take_size(input, 16); count > 0 && json_array_size(rows) < ROWS_MAX; count--) {
			char name[32];
			json_t *copy = json_deep_copy(row);
			snprintf(name, sizeof name, "path-%zu", json_array_size(rows));
			run_set(copy, is_size ? "size" : "transport",
			        is_size ? json_integer((json_int_t)json_array_size(rows)) : json_string(name));
			json_array_append_new(rows, copy);
		}
	} else if (kind == 2 && json_array_size(rows) > 1) {
		json_array_remove(rows, index);
	} else {
		edit_field(input, row, row_fields);
	}
}

static void run(struct input *input)
{
	if (input->left == 0 || input->at[0] != EDITS) {
		check_file(input->at, input->left, input->left % 4);
		return;
	}
	take_byte(input);
	size_t use = take_below(input, 4);
	json_t *edited = json_deep_copy(sound_run);
	while (input->left > 0)
		edit(input, edited);
	char *text = json_dumps(edited, JSON_COMPACT);
	check_file(text, strlen(text), use);
	free(text);
	json_decref(edited);
}

static void make_seeds(void)
{
	struct random random = random_start(1);
	static const char utf16[] = "\xff\xfe{\0}\0";
	require((sound_run = load_run(SAVED "version-1.json")));
	check_round_trip(sheet_write, sound_run);
	add_file_seed(SAVED "version-1.json");
	add_file_seed(SAVED "version-1-without-percentiles.json");
	add_file_seed(SAVED "version-1.csv");
	add_seed(utf16, sizeof utf16 - 1);
	for (int i = 0; i < SCRIPT_SEEDS; i++) {
		uint8_t script[SCRIPT_SIZE] = { EDITS };
		for (size_t at = 1; at < sizeof script; at++)
			script[at] = (uint8_t)random_below(&random, UINT8_MAX + 1);
		add_seed(script, sizeof script);
	}
}

const struct target target = { .make_seeds = make_seeds, .run = run, .short_runs = 1000 };
