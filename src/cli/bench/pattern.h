/* The data of --verify. It differs from message to message and has no short period, so bytes that are lost, repeated,
 * moved or left over in a ring show as well as flipped ones. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void pattern_fill(unsigned char *bytes, size_t length, uint64_t seed);
int pattern_check(const unsigned char *bytes, size_t length, uint64_t seed);
