/* The memory for the put and get tests in kinds/. Each end has one region, which holds a source and a target. Data
 * moves from one end's source to the other end's target, whichever end posts the access. */
#pragma once

#include "cli/bench/channel.h"

/* The variants for REGISTER_KIND: library or malloc memory, each with and without a completion message. */
#define WINDOW_VARIANTS(verb, verb_traits, headline)                                                                   \
	VARIANT(#verb, verb_traits, headline), VARIANT(#verb "-notify", (verb_traits) | NOTIFIES, 0),                  \
		VARIANT(#verb "-malloc", (verb_traits) | ON_MALLOC, 0),                                                \
		VARIANT(#verb "-malloc-notify", (verb_traits) | ON_MALLOC | NOTIFIES, 0)

/* Grows the source and the target to at least `size`, exchanges handles with the other end, and starts the meter. */
int window_start(struct trial *trial, size_t size);
/* Sets the offsets and size of channel->access. window_start sets the whole size, from offset 0 to offset 0. */
void window_set_range(struct trial *trial, size_t source_offset, size_t target_offset, size_t size);
/* Receives `count` completion messages, if the kind sends any. */
int window_await_notifications(struct trial *trial, uint64_t count);

/* The ends take turns. The active end calls window_move one or more times, and then window_pass_turn. window_move posts
 * `count` accesses and waits for the last. The passive end calls window_await_turn with the total count. --verify
 * checks what each window_move leaves in the target. */
int window_move(struct trial *trial, uint64_t count);
int window_pass_turn(struct trial *trial);
int window_await_turn(struct trial *trial, uint64_t count);
