/* Reads a run from CSV (sheet.h), even after a spreadsheet has saved it with other delimiters or decimal marks. */
#include "cli/problem.h"
#include "cli/results/records.h"
#include "cli/results/schema.h"
#include "cli/results/sheet.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { NUMBER_TEXT_MAX = 48 };

struct sheet {
	json_t *records;
	size_t header;      /* the index of the record that names the columns; titles may stand above it */
	json_t *columns;    /* from a column's name to its index */
	bool decimal_comma; /* numbers may have a decimal comma, since the delimiter is not a comma */
	bool intact;
};

static const char *cell_at(const json_t *record, size_t index)
{
	const char *text = json_string_value(json_array_get(record, index));
	return text ? text : "";
}

static const char *cell_named(const struct sheet *sheet, const json_t *record, const char *name)
{
	const json_t *index = json_object_get(sheet->columns, name);
	return index ? cell_at(record, (size_t)json_integer_value(index)) : "";
}

/* NULL unless the text is one number. In a count, "1,000" and "1.000" are refused: either may mean a thousand. */
static json_t *parse_number(const struct sheet *sheet, const char *text, size_t length, bool is_count)
{
	char plain[NUMBER_TEXT_MAX], *end;
	if (!length || length >= sizeof plain || strspn(text, "0123456789.,eE+-") < length)
		return NULL;
	snprintf(plain, sizeof plain, "%.*s", (int)length, text);
	char *mark = strpbrk(plain, sheet->decimal_comma ? ".," : ".");
	if (mark && is_count && strlen(mark) == strlen(".000"))
		return NULL;
	if (mark)
		*mark = '.';
	double number = strtod(plain, &end);
	if (*end || fabs(number) > SCHEMA_NUMBER_MAX)
		return NULL;
	return is_count && number == floor(number) ? json_integer((json_int_t)number) : json_real(number);
}

static json_t *parse_numbers(const struct sheet *sheet, const char *text)
{
	json_t *list = json_array();
	while (*text) {
		size_t length = strcspn(text, " ");
		json_t *number = parse_number(sheet, text, length, false);
		json_array_append_new(list, number ? number : json_null());
		text += length + strspn(text + length, " ");
	}
	return list;
}

/* Converts a cell to its type. One that does not convert is kept as text, so that schema_accept reports it. */
static json_t *parse_cell(const struct sheet *sheet, const char *text, enum field_type type)
{
	if (!*text)
		return json_null();
	if (type == FIELD_NUMBERS)
		return parse_numbers(sheet, text);
	if ((type == FIELD_FLAG || type == FIELD_MAP) && (!strcasecmp(text, "true") || !strcasecmp(text, "false")))
		return json_boolean(!strcasecmp(text, "true"));
	json_t *number = NULL;
	if (type == FIELD_COUNT || type == FIELD_NUMBER || type == FIELD_MAP)
		number = parse_number(sheet, text, strlen(text), type != FIELD_NUMBER);
	if (number)
		return number;
	return json_string(text + (text[0] == '\'' && text[1] && strchr(SHEET_GUARDED_STARTS, text[1])));
}

static json_t *read_map(const struct sheet *sheet, const json_t *record, const char *path)
{
	json_t *map = json_object(), *index;
	size_t length = strlen(path);
	const char *name;
	json_object_foreach(sheet->columns, name, index)
		if (strncmp(name, path, length) == 0 && name[length] == '.')
			json_object_set_new(map, name + length + 1,
			                    parse_cell(sheet, cell_named(sheet, record, name), FIELD_MAP));
	return map;
}

static json_t *read_fields(const struct sheet *sheet, const json_t *record, const struct field *fields)
{
	json_t *object = json_object();
	for (const struct field *field = fields; field->path; field++) {
		const char *text = cell_named(sheet, record, field->path);
		if (field->type == FIELD_MAP)
			run_set(object, field->path, read_map(sheet, record, field->path));
		else if (*text || field->presence == NULLABLE)
			run_set(object, field->path, parse_cell(sheet, text, field->type));
	}
	return object;
}

static bool has_cell(const json_t *record, const char *text)
{
	for (size_t i = 0; i < json_array_size(record); i++)
		if (strcasecmp(cell_at(record, i), text) == 0)
			return true;
	return false;
}

/* Finds the delimiter and the header record. Every version has the columns "format" and "version", so a newer file is
 * recognised as newer. */
static bool find_header(struct sheet *sheet, const char *text, size_t length)
{
	for (const char *delimiter = ",;\t|"; *delimiter; delimiter++) {
		json_decref(sheet->records);
		sheet->records = records_parse(text, length, *delimiter, &sheet->intact);
		sheet->decimal_comma = *delimiter != ',';
		for (sheet->header = 0; sheet->header < json_array_size(sheet->records); sheet->header++) {
			const json_t *record = json_array_get(sheet->records, sheet->header);
			if (has_cell(record, "format") && has_cell(record, "version"))
				return true;
		}
	}
	return false;
}

static int index_columns(struct sheet *sheet)
{
	const json_t *header = json_array_get(sheet->records, sheet->header);
	for (size_t i = 0; i < json_array_size(header); i++) {
		char name[PROBLEM_MAX];
		snprintf(name, sizeof name, "%s", cell_at(header, i));
		for (char *letter = name; *letter; letter++)
			*letter = (char)tolower(*letter);
		if (*name && json_object_get(sheet->columns, name))
			return fail("damaged: it has two columns named '%s'", name);
		json_object_set_new(sheet->columns, name, json_integer((json_int_t)i));
	}
	return 0;
}

static int read_result(const struct sheet *sheet, const json_t *record, const json_t *run, json_t *rows)
{
	size_t number = json_array_size(rows) + 1;
	if (!*cell_named(sheet, record, SHEET_COUNT_COLUMN))
		return fail("damaged: result %zu is cut short, or is no result: it has no '" SHEET_COUNT_COLUMN "'",
		            number);
	json_t *its_run = read_fields(sheet, record, run_fields);
	bool same = json_equal(its_run, run);
	json_decref(its_run);
	if (!same)
		return fail("damaged: result %zu has other conditions than the first, and a file holds one run",
		            number);
	json_array_append_new(rows, read_fields(sheet, record, row_fields));
	return 0;
}

static int read_results(const struct sheet *sheet, json_t *run)
{
	const json_t *first = json_array_get(sheet->records, sheet->header + 1);
	if (!first)
		return fail("damaged: no whole result follows the names of the columns");
	/* A first line that was cut short may lack its format. Report that as damage, not as a foreign file. */
	bool is_cut =
		json_object_get(sheet->columns, SHEET_COUNT_COLUMN) && !*cell_named(sheet, first, SHEET_COUNT_COLUMN);
	if (!is_cut && schema_check_format(run) < 0)
		return FAILED;
	json_t *rows = json_array();
	int status = 0;
	for (size_t i = sheet->header + 1; status == 0 && i < json_array_size(sheet->records); i++)
		status = read_result(sheet, json_array_get(sheet->records, i), run, rows);
	json_object_set_new(run, "results", rows);
	if (status < 0)
		return FAILED;
	if (!sheet->intact)
		return fail("damaged: a quote is out of place after result %zu", json_array_size(rows));
	const char *count = cell_named(sheet, first, SHEET_COUNT_COLUMN);
	if (strtod(count, NULL) != (double)json_array_size(rows))
		return fail("damaged: it has %zu results, and its '" SHEET_COUNT_COLUMN "' says %s",
		            json_array_size(rows), count);
	return 0;
}

json_t *sheet_read(const char *text, size_t length)
{
	struct sheet sheet = { .columns = json_object() };
	json_t *run = NULL;
	if (!find_header(&sheet, text, length))
		problem_set("not a result of shunt bench: it is neither JSON nor CSV with the columns 'format' and "
		            "'version'");
	else if (index_columns(&sheet) == 0)
		run = read_fields(&sheet, json_array_get(sheet.records, sheet.header + 1), run_fields);
	if (run && read_results(&sheet, run) < 0) {
		json_decref(run);
		run = NULL;
	}
	json_decref(sheet.records);
	json_decref(sheet.columns);
	return run;
}
