/* Parses and formats sizes, counts and durations with their unit suffixes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum unit {
	UNIT_NONE,  /* digits only */
	UNIT_COUNT, /* k, m and g are powers of 1000 */
	UNIT_BYTES, /* k, m and g are powers of 1024, and B or iB may follow */
};
enum { QUANTITY_MAX = 32 };
struct quantity_text {
	char text[QUANTITY_MAX];
};

/* Reads "64", "64k", "1.5M" or "1MiB", in any case. False unless it comes to a whole number that fits. */
bool quantity_parse(const char *text, enum unit unit, uint64_t *out);

/* Exact: "64 B", "1536 B", "4 KiB". */
struct quantity_text format_bytes(uint64_t bytes);
/* To three figures: "950", "12.5 k", "3.20 M". */
struct quantity_text format_count(double count);
/* To three figures: "98.5 ns", "5.65 us", "1.20 ms". */
struct quantity_text format_duration(double ns);
/* To three figures, with no prefix: "0.0912", "15.3", "1250". */
struct quantity_text format_figure(double value, const char *suffix);
