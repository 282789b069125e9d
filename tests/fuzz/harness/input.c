#include "fuzz/harness/input.h"

#include <string.h>

#include "base/bytes.h"

uint8_t take_byte(struct input *input)
{
	if (input->left == 0)
		return 0;
	input->left--;
	return *input->at++;
}

static uint64_t take_bits(struct input *input, uint64_t most)
{
	uint64_t value = 0;
	for (; most > 0; most >>= 8)
		value = value << 8 | take_byte(input);
	return value;
}

bool take_flag(struct input *input)
{
	return take_byte(input) & 1;
}

size_t take_below(struct input *input, size_t limit)
{
	return limit > 1 ? take_bits(input, limit - 1) % limit : 0;
}

size_t take_size(struct input *input, size_t most)
{
	enum { EDGE = 16 };
	size_t power = (size_t)1 << take_below(input, 64 - (size_t)__builtin_clzll(most | 1));
	size_t size = power > EDGE && take_flag(input) ? power - EDGE + take_below(input, EDGE + 2)
	                                               : power + take_below(input, power);
	return min_size(size, most);
}

uint64_t take_number(struct input *input)
{
	uint8_t kind = take_byte(input);
	if (kind >= 192)
		return take_bits(input, UINT64_MAX);
	uint64_t edge = kind < 128 ? UINT64_C(1) << kind % 64 : 0;
	return edge + take_below(input, 32) - 16;
}

char *take_line(struct input *input)
{
	const uint8_t *end = input->left ? memchr(input->at, '\n', input->left) : NULL;
	size_t length = end ? (size_t)(end - input->at) : input->left;
	char *line = strndup(length ? (const char *)input->at : "", length);
	input->at += length + (end != NULL);
	input->left -= length + (end != NULL);
	return line;
}

void take_fault_rate(struct input *input)
{
	static const unsigned chances[] = { 0, 8, 32, 128 };
	input->fault_rate = chances[take_below(input, COUNT_OF(chances))];
}

bool take_misbehaviour(struct input *input)
{
	bool is_one = take_byte(input) + input->fault_rate > UINT8_MAX;
	input->has_damaged |= is_one;
	return is_one;
}

static void damage_field(struct input *input, char *bytes, size_t size)
{
	size_t width = (size_t)1 << take_below(input, 4), at = take_below(input, size) / width * width;
	uint64_t value = 0;
	width = min_size(width, size - at);
	memcpy(&value, bytes + at, width);
	switch (take_below(input, 4)) {
	case 0:
		value ^= UINT64_C(1) << take_below(input, 8 * width);
		break;
	case 1:
		value += take_below(input, 16) - 8;
		break;
	case 2:
		value += take_number(input);
		break;
	default:
		value = take_number(input);
	}
	memcpy(bytes + at, &value, width);
}

void damage(struct input *input, void *bytes, size_t size)
{
	input->has_damaged = true;
	for (size_t count = take_size(input, 3); count > 0 && size > 0; count--)
		damage_field(input, bytes, size);
}

bool maybe_damage(struct input *input, void *bytes, size_t size)
{
	bool is_misdeed = take_misbehaviour(input);
	if (is_misdeed)
		damage(input, bytes, size);
	return is_misdeed;
}
