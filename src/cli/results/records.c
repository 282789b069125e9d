#include "cli/results/records.h"

#include "cli/problem.h"

#include <csv.h>
#include <ctype.h>

struct collector {
	json_t *records, *cells;
	bool has_content;
};

static void add_cell(void *bytes, size_t length, void *context)
{
	struct collector *collector = context;
	char *text = bytes;
	while (length && isspace((unsigned char)text[length - 1]))
		text[--length] = '\0';
	while (isspace((unsigned char)*text))
		text++;
	make_printable(text);
	collector->has_content |= *text != '\0';
	json_array_append_new(collector->cells, json_string(text));
}

static void end_record(int terminator, void *context)
{
	(void)terminator;
	struct collector *collector = context;
	if (collector->has_content)
		json_array_append(collector->records, collector->cells);
	json_decref(collector->cells);
	collector->cells = json_array();
	collector->has_content = false;
}

/* By default libcsv would also skip a tab that ends an empty cell. */
static int is_padding(unsigned char letter)
{
	return letter == ' ';
}

json_t *records_parse(const char *text, size_t length, char delimiter, bool *intact)
{
	struct collector collector = { .records = json_array(), .cells = json_array() };
	struct csv_parser parser;
	csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_APPEND_NULL);
	csv_set_delim(&parser, (unsigned char)delimiter);
	csv_set_space_func(&parser, is_padding);
	*intact = csv_parse(&parser, text, length, add_cell, end_record, &collector) == length &&
	          csv_fini(&parser, add_cell, end_record, &collector) == 0;
	csv_free(&parser);
	json_decref(collector.cells);
	return collector.records;
}
