#include "cli/results/run.h"

#include "cli/quantity.h"

#include <ctype.h>

#define PERCENTILE(field, per_million) { (field), (per_million) },
const struct percentile run_percentiles[] = { RUN_PERCENTILES(PERCENTILE){ 0 } };

static size_t key_length(const char *path)
{
	size_t length = 0;
	while (path[length] && (path[length] != '.' || isdigit((unsigned char)path[length + 1])))
		length++;
	return length;
}

json_t *run_get(const json_t *object, const char *path)
{
	for (;;) {
		size_t length = key_length(path);
		json_t *value = json_object_getn(object, path, length);
		if (!path[length])
			return json_is_null(value) ? NULL : value;
		object = value;
		path += length + 1;
	}
}

void run_set(json_t *object, const char *path, json_t *value)
{
	for (size_t length; path[length = key_length(path)]; path += length + 1) {
		if (!json_is_object(json_object_getn(object, path, length)))
			json_object_setn_new(object, path, length, json_object());
		object = json_object_getn(object, path, length);
	}
	json_object_set_new(object, path, value);
}

double run_number(const json_t *object, const char *path)
{
	return json_number_value(run_get(object, path));
}

const char *run_text(const json_t *object, const char *path)
{
	const char *text = json_string_value(run_get(object, path));
	return text ? text : "";
}

bool run_flag(const json_t *object, const char *path)
{
	const json_t *value = run_get(object, path);
	return json_is_true(value);
}

json_t *run_latency(const json_t *row)
{
	json_t *whole = run_get(row, "round_trip_ns");
	return whole ? whole : run_get(row, "half_round_trip_ns");
}

uint64_t run_size(const json_t *row)
{
	return (uint64_t)run_number(row, "size");
}

struct row_name run_row_name(const json_t *row)
{
	struct row_name name;
	snprintf(name.text, sizeof name.text, "%s-%s, %s, %s", run_text(row, "variant"), run_text(row, "test"),
	         format_bytes(run_size(row)).text, run_text(row, "transport"));
	return name;
}

void run_write_json(FILE *out, const json_t *document)
{
	json_dumpf(document, out, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(RUN_DIGITS));
	fputc('\n', out);
}
