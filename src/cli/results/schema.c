#include "cli/results/schema.h"

#include "cli/problem.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const struct field run_fields[] = {
	{ "format", FIELD_TEXT, REQUIRED },
	{ "version", FIELD_COUNT, REQUIRED },
	{ "shunt", FIELD_TEXT, REQUIRED },
	{ "ok", FIELD_FLAG, REQUIRED },
	{ "error", FIELD_TEXT, NULLABLE },
	{ "conditions", FIELD_GROUP, REQUIRED },
	{ "conditions.server", FIELD_TEXT, NULLABLE },
	{ "conditions.options", FIELD_MAP, REQUIRED },
	{ "conditions.wait", FIELD_TEXT, REQUIRED },
	{ "conditions.clock_cost_ns", FIELD_NUMBER, REQUIRED },
	{ "conditions.placement", FIELD_GROUP, REQUIRED },
	{ "conditions.placement.client_cpu", FIELD_COUNT, NULLABLE },
	{ "conditions.placement.server_cpu", FIELD_COUNT, NULLABLE },
	{ "conditions.placement.same_host", FIELD_FLAG, REQUIRED },
	{ "conditions.placement.relation", FIELD_TEXT, REQUIRED },
	{ "unavailable", FIELD_MAP, REQUIRED },
	{ 0 },
};

/* The options whose types are checked, because the table shows them. Their CSV columns come from the map
 * "conditions.options". */
static const struct field option_fields[] = {
	{ "conditions.options.repeats", FIELD_COUNT, REQUIRED },
	{ "conditions.options.fork", FIELD_FLAG, REQUIRED },
	{ "conditions.options.verify", FIELD_FLAG, REQUIRED },
	{ "conditions.options.rate", FIELD_COUNT, OPTIONAL },
	{ "conditions.options.connections", FIELD_COUNT, OPTIONAL },
	{ 0 },
};

#define PERCENTILE(group, field, per_million)                                                                          \
	{ group "." field, FIELD_NUMBER,                                                                               \
	  (per_million) == 500000 || (per_million) == 990000 || (per_million) == 999000 ? REQUIRED : OPTIONAL },
#define HALF_PERCENTILE(field, per_million) PERCENTILE("half_round_trip_ns", field, per_million)
#define WHOLE_PERCENTILE(field, per_million) PERCENTILE("round_trip_ns", field, per_million)

const struct field row_fields[] = {
	{ "test", FIELD_NAME, REQUIRED },
	{ "variant", FIELD_NAME, REQUIRED },
	{ "transport", FIELD_NAME, REQUIRED },
	{ "size", FIELD_COUNT, REQUIRED },
	{ "messages_per_second", FIELD_NUMBER, REQUIRED },
	{ "gigabits_per_second", FIELD_NUMBER, REQUIRED },
	{ "ratio_to_kernel_tcp", FIELD_NUMBER, NULLABLE },
	{ "half_round_trip_ns", FIELD_GROUP, NULLABLE },
	{ "half_round_trip_ns.samples", FIELD_COUNT, REQUIRED },
	RUN_PERCENTILES(HALF_PERCENTILE) /* expands to a field for each */
	{ "half_round_trip_ns.max", FIELD_NUMBER, REQUIRED },
	{ "half_round_trip_ns.p50_by_repeat", FIELD_NUMBERS, OPTIONAL },
	{ "round_trip_ns", FIELD_GROUP, NULLABLE },
	{ "round_trip_ns.samples", FIELD_COUNT, REQUIRED },
	RUN_PERCENTILES(WHOLE_PERCENTILE) /* expands to a field for each */
	{ "round_trip_ns.max", FIELD_NUMBER, REQUIRED },
	{ "round_trip_ns.p50_by_repeat", FIELD_NUMBERS, OPTIONAL },
	{ "messages_per_second_by_repeat", FIELD_NUMBERS, REQUIRED },
	{ "rate_kept", FIELD_FLAG, NULLABLE },
	{ "messages", FIELD_COUNT, REQUIRED },
	{ "bytes", FIELD_COUNT, REQUIRED },
	{ "seconds", FIELD_NUMBER, REQUIRED },
	{ "cpu", FIELD_GROUP, REQUIRED },
	{ "cpu.client", FIELD_NUMBER, REQUIRED },
	{ "cpu.server", FIELD_NUMBER, REQUIRED },
	{ "cpu.ns_per_message", FIELD_NUMBER, REQUIRED },
	{ "path", FIELD_TEXT, NULLABLE },
	{ "way", FIELD_TEXT, NULLABLE },
	{ "reason", FIELD_TEXT, NULLABLE },
	{ 0 },
};

static bool is_number(const json_t *value)
{
	return json_is_number(value) && json_number_value(value) >= 0 && json_number_value(value) <= SCHEMA_NUMBER_MAX;
}

static bool is_count(const json_t *value)
{
	return is_number(value) && json_number_value(value) == floor(json_number_value(value));
}

static bool is_word(const char *text, const char *letters, size_t longest)
{
	return text && *text && strlen(text) <= longest && !text[strspn(text, letters)];
}

static bool is_list_of_numbers(const json_t *list)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		if (!is_number(json_array_get(list, i)))
			return false;
	return json_array_size(list) > 0;
}

static bool is_map(json_t *map)
{
	const char *key;
	json_t *value;
	json_object_foreach(map, key, value)
		if (!is_word(key, "abcdefghijklmnopqrstuvwxyz0123456789-_", 2 * RUN_NAME_MAX) ||
		    json_is_object(value) || json_is_array(value))
			return false;
	return json_is_object(map);
}

/* Returns NULL if the value is of `type`, and otherwise a description of that type for the message. */
static const char *find_fault(json_t *value, enum field_type type)
{
	switch (type) {
	case FIELD_TEXT:
		return json_is_string(value) ? NULL : "text";
	case FIELD_NAME:
		return is_word(json_string_value(value), "abcdefghijklmnopqrstuvwxyz0123456789-", RUN_NAME_MAX)
		               ? NULL
		               : "a short name of a-z, 0-9 and '-'";
	case FIELD_FLAG:
		return json_is_boolean(value) ? NULL : "true or false";
	case FIELD_COUNT:
		return is_count(value) ? NULL : "a plain whole number, from 0";
	case FIELD_NUMBER:
		return is_number(value) ? NULL : "a plain number, from 0";
	case FIELD_NUMBERS:
		return is_list_of_numbers(value) ? NULL : "a list of plain numbers, from 0";
	case FIELD_GROUP:
		return json_is_object(value) ? NULL : "an object";
	default:
		return is_map(value) ? NULL : "an object of plain values under plain names";
	}
}

static void make_string_printable(json_t *value)
{
	char shown[PROBLEM_MAX];
	if (!json_is_string(value))
		return;
	snprintf(shown, sizeof shown, "%s", json_string_value(value));
	make_printable(shown);
	json_string_set(value, shown);
}

static int accept_fields(json_t *object, const struct field *fields)
{
	const char *absent_group = NULL;
	for (const struct field *field = fields; field->path; field++) {
		if (absent_group && strncmp(field->path, absent_group, strlen(absent_group)) == 0)
			continue;
		json_t *value = run_get(object, field->path), *member;
		if (!value && field->presence == REQUIRED)
			return fail("'%s' is missing", field->path);
		if (!value && field->type == FIELD_GROUP)
			absent_group = field->path;
		const char *key, *fault = value ? find_fault(value, field->type) : NULL;
		if (fault)
			return fail("'%s' must be %s", field->path, fault);
		make_string_printable(value);
		json_object_foreach(value, key, member)
			make_string_printable(member);
	}
	return 0;
}

static int accept_rows(const json_t *rows)
{
	json_t *seen = json_object();
	int status = 0;
	for (size_t i = 0; status == 0 && i < json_array_size(rows); i++) {
		json_t *row = json_array_get(rows, i);
		status = accept_fields(row, row_fields);
		if (status == 0) {
			struct row_name name = run_row_name(row);
			if (json_object_get(seen, name.text))
				status = fail("%s is there twice", name.text);
			json_object_set_new(seen, name.text, json_true());
		}
		if (status < 0)
			problem_prefix("result %zu", i + 1);
	}
	json_decref(seen);
	return status;
}

int schema_check_format(const json_t *document)
{
	const char *format = run_text(document, "format");
	if (!*format)
		return fail("not a result of shunt bench: it has no 'format' of '" RUN_FORMAT "'");
	if (strcmp(format, RUN_FORMAT) != 0)
		return fail("not a result of shunt bench: its format is '%.60s'", format);
	double version = run_number(document, "version");
	if (!is_count(run_get(document, "version")) || version < 1)
		return fail("damaged: 'version' must be a whole number, from 1");
	if (version > RUN_VERSION)
		return fail("saved by a newer shunt, in format version %.0f; this one (" SHUNT_VERSION
		            ") reads up to version %d, so upgrade it",
		            version, RUN_VERSION);
	return 0;
}

int schema_accept(json_t *document)
{
	if (schema_check_format(document) < 0)
		return FAILED;
	const json_t *rows = run_get(document, "results");
	if (!json_array_size(rows) && *run_text(document, "error"))
		return fail("no results, as that run failed: %s", run_text(document, "error"));
	if (!json_array_size(rows))
		return fail("damaged: 'results' must be a list with something in it");
	if (accept_fields(document, run_fields) == 0 && accept_fields(document, option_fields) == 0 &&
	    accept_rows(rows) == 0)
		return 0;
	problem_prefix("damaged");
	return FAILED;
}
