/* The switch that `shunt off` sets in a process, and that the plain core obeys.
 *
 * It is kept in the process's soft RLIMIT_LOCKS, which Linux stores and has long ceased to enforce. So it needs no
 * thread, descriptor or file in the process; it can be set while the process is stopped; children inherit it; and the
 * kernel decides who may set it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

enum { SWITCH_PORTS_MAX = 2, SWITCH_SECONDS_MAX = 7 * 24 * 60 * 60 };

struct off_switch {
	bool is_off;
	uint16_t ports[SWITCH_PORTS_MAX]; /* 0 is none; with none at all, every connection is meant */
	uint32_t seconds_left;            /* 0 for until `shunt on` */
};

/* Version 1 of the limit, from the top: the bits 01; 30 bits of the Unix time at which it ends, or 0; and the two
 * ports. The time is the wall clock's, since the other clocks can differ between containers. */
enum { SWITCH_TAG_SHIFT = 62, SWITCH_TIME_SHIFT = 32, SWITCH_TIME_MASK = (1 << 30) - 1 };

static inline uint64_t switch_encode(const struct off_switch *state)
{
	const uint64_t end = ((uint64_t)time(NULL) + state->seconds_left) & SWITCH_TIME_MASK;
	return UINT64_C(1) << SWITCH_TAG_SHIFT | (state->seconds_left ? end + !end : 0) << SWITCH_TIME_SHIFT |
	       (uint64_t)state->ports[1] << 16 | state->ports[0];
}

static inline struct off_switch switch_decode(uint64_t limit)
{
	struct off_switch state = { .ports = { (uint16_t)limit, (uint16_t)(limit >> 16) } };
	const uint32_t end = limit >> SWITCH_TIME_SHIFT & SWITCH_TIME_MASK;
	/* Some tools write INT64_MAX for no limit. */
	if (limit >> SWITCH_TAG_SHIFT != 1 || limit == INT64_MAX)
		return (struct off_switch){ 0 };
	state.seconds_left = end ? (end - (uint32_t)time(NULL)) & SWITCH_TIME_MASK : 0;
	state.is_off = !end || (state.seconds_left > 0 && state.seconds_left <= 2 * SWITCH_SECONDS_MAX);
	return state.is_off ? state : (struct off_switch){ 0 };
}

static inline bool switch_names_port(const struct off_switch *state, uint16_t port)
{
	return port && (state->ports[0] == port || state->ports[1] == port);
}

static inline bool switch_covers_all(const struct off_switch *state)
{
	return state->is_off && !state->ports[0] && !state->ports[1];
}

/* Whether it keeps a connection with these ports on TCP. */
static inline bool switch_covers(const struct off_switch *state, uint16_t local, uint16_t peer)
{
	return switch_covers_all(state) || switch_names_port(state, local) || switch_names_port(state, peer);
}
