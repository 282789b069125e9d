#include "cli/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

/* Appends the digits at *text to *number, and multiplies *scale by ten for each. False if none, or too many. */
static bool read_digits(const char **text, uint64_t *number, uint64_t *scale)
{
	const char *start = *text;
	for (; isdigit((unsigned char)**text); ++*text)
		if (__builtin_mul_overflow(*number, 10, number) ||
		    __builtin_add_overflow(*number, (uint64_t)(**text - '0'), number) ||
		    (scale && __builtin_mul_overflow(*scale, 10, scale)))
			return false;
	return *text != start;
}

/* What the suffix multiplies by, or 0 if the unit has no such suffix. */
static uint64_t read_suffix(const char *text, enum unit unit)
{
	static const char prefixes[] = "kmg";
	if (!*text)
		return 1;
	if (unit == UNIT_NONE)
		return 0;
	text += *text == ' ';
	const char *prefix = *text ? strchr(prefixes, tolower((unsigned char)*text)) : NULL;
	if (!prefix)
		return unit == UNIT_BYTES && strcasecmp(text, "b") == 0;
	text++;
	bool names_bytes = strcasecmp(text, "b") == 0 || strcasecmp(text, "ib") == 0 || strcasecmp(text, "i") == 0;
	if (*text && !(unit == UNIT_BYTES && names_bytes))
		return 0;
	uint64_t factor = 1;
	for (const char *step = prefixes; step <= prefix; step++)
		factor *= unit == UNIT_BYTES ? 1024 : 1000;
	return factor;
}

bool quantity_parse(const char *text, enum unit unit, uint64_t *out)
{
	uint64_t number = 0, divisor = 1;
	if (!read_digits(&text, &number, NULL))
		return false;
	if (*text == '.') {
		text++;
		if (!read_digits(&text, &number, &divisor))
			return false;
	}
	uint64_t factor = read_suffix(text, unit);
	if (!factor || __builtin_mul_overflow(number, factor, &number) || number % divisor)
		return false;
	*out = number / divisor;
	return true;
}

struct quantity_text format_bytes(uint64_t bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB" };
	struct quantity_text out;
	size_t step = 0;
	for (; step < 3 && bytes && bytes % 1024 == 0; step++)
		bytes /= 1024;
	snprintf(out.text, sizeof out.text, "%" PRIu64 " %s", bytes, units[step]);
	return out;
}

struct quantity_text format_figure(double value, const char *suffix)
{
	struct quantity_text out;
	int decimals = 0;
	for (double shifted = value; shifted < 99.95 && decimals < 4; decimals++)
		shifted *= 10;
	snprintf(out.text, sizeof out.text, "%.*f%s", decimals, value, suffix);
	return out;
}

static struct quantity_text format_in_thousands(double value, const char *const suffixes[4])
{
	size_t step = 0;
	for (; step < 3 && value >= 999.5; step++)
		value /= 1000;
	return format_figure(value, suffixes[step]);
}

struct quantity_text format_count(double count)
{
	struct quantity_text out;
	if (count >= 999.5)
		return format_in_thousands(count, (const char *const[]){ "", " k", " M", " G" });
	snprintf(out.text, sizeof out.text, "%.0f", count);
	return out;
}

struct quantity_text format_duration(double ns)
{
	return format_in_thousands(ns, (const char *const[]){ " ns", " us", " ms", " s" });
}
