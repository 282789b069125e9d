/* Writes a run as CSV (sheet.h). */
#include "cli/problem.h"
#include "cli/results/schema.h"
#include "cli/results/sheet.h"

#include <csv.h>
#include <math.h>
#include <string.h>

static void write_number(FILE *out, double number)
{
	if (number == floor(number) && number <= SCHEMA_NUMBER_MAX)
		fprintf(out, "%.0f", number);
	else
		fprintf(out, "%.*g", RUN_DIGITS, number);
}

/* Always in quotes, so that a spreadsheet that splits at semicolons finds no formula in the middle either. */
static void write_text(FILE *out, const char *text)
{
	char cell[PROBLEM_MAX + 1];
	snprintf(cell, sizeof cell, "%s%s", *text && strchr(SHEET_GUARDED_STARTS, *text) ? "'" : "", text);
	csv_fwrite(out, cell, strlen(cell));
}

static void write_cell(FILE *out, const json_t *value)
{
	if (json_is_string(value))
		write_text(out, json_string_value(value));
	else if (json_is_boolean(value))
		fputs(json_is_true(value) ? "true" : "false", out);
	else if (json_is_number(value))
		write_number(out, json_number_value(value));
	for (size_t i = 0; i < json_array_size(value); i++) {
		fputs(i ? " " : "", out);
		write_number(out, json_number_value(json_array_get(value, i)));
	}
	fputc(',', out);
}

static void write_names(FILE *out, const json_t *object, const struct field *fields)
{
	for (const struct field *field = fields; field->path; field++) {
		const char *key;
		json_t *member;
		if (field->type == FIELD_MAP) {
			json_object_foreach(run_get(object, field->path), key, member)
				fprintf(out, "%s.%s,", field->path, key);
		} else if (field->type != FIELD_GROUP) {
			fprintf(out, "%s,", field->path);
		}
	}
}

static void write_cells(FILE *out, const json_t *object, const struct field *fields)
{
	for (const struct field *field = fields; field->path; field++) {
		const char *key;
		json_t *member, *value = run_get(object, field->path);
		if (field->type == FIELD_MAP) {
			json_object_foreach(value, key, member)
				write_cell(out, member);
		} else if (field->type != FIELD_GROUP) {
			write_cell(out, value);
		}
	}
}

void sheet_write(FILE *out, const json_t *run)
{
	const json_t *rows = run_get(run, "results");
	write_names(out, json_array_get(rows, 0), row_fields);
	write_names(out, run, run_fields);
	fputs(SHEET_COUNT_COLUMN "\n", out);
	for (size_t i = 0; i < json_array_size(rows); i++) {
		write_cells(out, json_array_get(rows, i), row_fields);
		write_cells(out, run, run_fields);
		fprintf(out, "%zu\n", json_array_size(rows));
	}
}
