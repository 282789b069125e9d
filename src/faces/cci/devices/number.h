/* Numbers as people write them in settings: decimal, or hexadecimal after 0x. */
#pragma once

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <strings.h>

/* Gives what follows the number, or NULL if there is none or it is above `most`. */
static inline const char *number_at(const char *text, uint32_t most, uint32_t *out)
{
	char *end;
	if (!isdigit((unsigned char)*text))
		return NULL;
	unsigned long long value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
	if (value > most)
		return NULL;
	*out = (uint32_t)value;
	return end;
}

static inline bool whole_number(const char *text, uint32_t most, uint32_t *out)
{
	const char *end = number_at(text, most, out);
	return end && !*end;
}
