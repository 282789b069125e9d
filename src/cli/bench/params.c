#include "cli/bench/params.h"

#include "cli/flags.h"
#include "cli/problem.h"

#include <inttypes.h>
#include <stddef.h>
#include <string.h>

static const struct param {
	const char *flag, *key;
	size_t offset;
	bool is_switch, optional;
	enum unit unit;
	uint64_t min, max, absent;
} table[] = {
#define FIELD(flag_name, field) .flag = (flag_name), .key = #field, .offset = offsetof(struct params, field)
	{ FIELD("size", size), .optional = true, .unit = UNIT_BYTES, .max = MESSAGE_SIZE_MAX, .absent = NO_SIZE },
	{ FIELD("count", count), .optional = true, .unit = UNIT_COUNT, .min = 1, .max = MESSAGE_COUNT_MAX },
	{ FIELD("iterations", iterations), .optional = true, .unit = UNIT_COUNT, .min = 1, .max = MESSAGE_COUNT_MAX },
	{ FIELD("repeats", repeats), .min = 1, .max = REPEATS_MAX },
	{ FIELD("buffer-size", buffer_size), .optional = true, .unit = UNIT_BYTES, .min = 1, .max = 1 << 29 },
	{ FIELD("inline-size", inline_size), .unit = UNIT_BYTES, .max = 1 << 16 },
	{ FIELD("keepalive", keepalive), .optional = true, .min = 1, .max = 32767 },
	{ FIELD("tos", tos), .max = UINT8_MAX },
	{ FIELD("rate", rate), .optional = true, .unit = UNIT_COUNT, .min = 1, .max = RATE_MAX },
	{ FIELD("connections", connections), .min = 1, .max = CONNECTIONS_MAX },
	{ FIELD("size all", all_sizes), .is_switch = true },
	{ FIELD("sockets", sockets), .is_switch = true },
	{ FIELD("async", async), .is_switch = true },
	{ FIELD("blocking", blocking), .is_switch = true },
	{ FIELD("nonblocking", nonblocking), .is_switch = true },
	{ FIELD("fork", fork), .is_switch = true },
	{ FIELD("resolve", resolve), .is_switch = true },
	{ FIELD("verify", verify), .is_switch = true },
#undef FIELD
};
enum { PARAM_COUNT = sizeof table / sizeof *table };

static uint64_t get(const struct params *params, const struct param *param)
{
	const void *field = (const char *)params + param->offset;
	return param->is_switch ? *(const bool *)field : *(const uint64_t *)field;
}

static void put(struct params *params, const struct param *param, uint64_t value)
{
	void *field = (char *)params + param->offset;
	if (param->is_switch)
		*(bool *)field = value;
	else
		*(uint64_t *)field = value;
}

static const struct param *mark_given(struct params *params, const char *name)
{
	size_t i = 0;
	while (i + 1 < PARAM_COUNT && strcmp(table[i].flag, name) != 0)
		i++;
	params->given |= 1U << i;
	return &table[i];
}

static int name_allowed_values(const struct param *param, const char *text)
{
	if (param->unit != UNIT_BYTES)
		return fail("--%s '%s' is not valid: it must be a whole number from %" PRIu64 " to %" PRIu64,
		            param->flag, text, param->min, param->max);
	bool takes_all = param->offset == offsetof(struct params, size);
	if (takes_all)
		flags_suggest_word(param->flag, text, "all");
	return fail("--%s '%s' is not valid: it must be %sfrom %s to %s, written like 64, 4k or 1MiB", param->flag,
	            text, takes_all ? "'all' or " : "", format_bytes(param->min).text, format_bytes(param->max).text);
}

int params_set_number(struct params *params, const char *name, const char *text)
{
	const struct param *param = mark_given(params, name);
	uint64_t value;
	if (!quantity_parse(text, param->unit, &value) || value < param->min || value > param->max)
		return name_allowed_values(param, text);
	put(params, param, value);
	return 0;
}

void params_set_switch(struct params *params, const char *name, bool on)
{
	put(params, mark_given(params, name), on);
}

static json_t *value_to_json(const struct param *param, uint64_t value)
{
	if (param->is_switch)
		return json_boolean(value);
	return param->optional && value == param->absent ? json_null() : json_integer((json_int_t)value);
}

json_t *params_to_json(const struct params *params)
{
	json_t *object = json_object();
	for (const struct param *param = table; param < table + PARAM_COUNT; param++)
		json_object_set_new(object, param->key, value_to_json(param, get(params, param)));
	return object;
}

static bool value_from_json(const struct param *param, const json_t *json, uint64_t *value)
{
	if (param->is_switch) {
		*value = json_is_true(json);
		return json_is_boolean(json);
	}
	*value = json_is_null(json) ? param->absent : (uint64_t)json_integer_value(json);
	if (json_is_null(json))
		return param->optional;
	return json_is_integer(json) && *value >= param->min && *value <= param->max;
}

int params_from_json(const json_t *object, struct params *out)
{
	*out = (struct params){ 0 };
	for (const struct param *param = table; param < table + PARAM_COUNT; param++) {
		uint64_t value;
		if (!value_from_json(param, json_object_get(object, param->key), &value))
			return fail("the client's --%s is missing or out of range", param->flag);
		put(out, param, value);
	}
	if (json_object_size(object) != PARAM_COUNT)
		return fail("the client has an option that this listener (shunt " SHUNT_VERSION ") does not know");
	return 0;
}

int params_check_match(const struct params *listener, const struct params *client)
{
	for (size_t i = 0; i < PARAM_COUNT; i++)
		if ((listener->given & 1U << i) && get(listener, &table[i]) != get(client, &table[i]))
			return fail("the two ends differ in --%s: give both the same, or give it to the client only",
			            table[i].flag);
	return 0;
}
