/* A fuzzer's bytes, read as a series of choices. Past the end every choice is 0.
 *
 * Most targets play a peer that follows its protocol, and damage some of what it says: raw bytes would seldom get past
 * the first check, and never reach the states behind it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct input {
	const uint8_t *at;
	size_t left;
	unsigned fault_rate; /* the chance in 256 that the peer misbehaves at each step */
	bool has_damaged;    /* until then, the target may expect exact results */
};

uint8_t take_byte(struct input *input);
bool take_flag(struct input *input);
size_t take_below(struct input *input, size_t limit);
/* From 1 to `most`, as often tiny as huge, and often beside a power of two. */
size_t take_size(struct input *input, size_t most);
/* Any 64 bits, but mostly those at an edge. */
uint64_t take_number(struct input *input);
/* Takes the bytes up to the next newline, which is dropped. Free the result. */
char *take_line(struct input *input);

/* Chooses how often the peer misbehaves, from never to every other time. */
void take_fault_rate(struct input *input);
bool take_misbehaviour(struct input *input);
/* Changes a few of the bytes. */
void damage(struct input *input, void *bytes, size_t size);
/* Calls damage if the peer is to misbehave at this step, and returns whether it did. */
bool maybe_damage(struct input *input, void *bytes, size_t size);
