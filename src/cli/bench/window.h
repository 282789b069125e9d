/* The memory of a channel's puts and gets. Each end has one region, with a source and a target in it. Data moves from
 * one end's source to the other's target, whichever end asks. */
#pragma once

#include "cli/bench/channel.h"

/* Each memory, with and without a completion message, for REGISTER_KIND. */
#define WINDOW_VARIANTS(verb, verb_traits, headline)                                                                   \
	VARIANT(#verb, verb_traits, headline), VARIANT(#verb "-notify", (verb_traits) | NOTIFIES, 0),                  \
		VARIANT(#verb "-malloc", (verb_traits) | ON_MALLOC, 0),                                                \
		VARIANT(#verb "-malloc-notify", (verb_traits) | ON_MALLOC | NOTIFIES, 0)

/* Makes the source and the target at least so large, trades handles with the other end, and starts the meter. */
int window_start(struct trial *trial, size_t size);
/* Sets what channel->access moves. It starts as the whole size, from offset 0 to offset 0. */
void window_aim(struct trial *trial, size_t source_offset, size_t target_offset, size_t size);
/* Takes so many completion messages, if the kind sends any. */
int window_await_notices(struct trial *trial, uint64_t count);

/* The ends take turns. One moves the data so many times, waiting for the last, and sooner or later passes the turn.
 * The other stands by for the total count. --verify checks what each window_move leaves in the target. */
int window_move(struct trial *trial, uint64_t count);
int window_pass_turn(struct trial *trial);
int window_stand_by(struct trial *trial, uint64_t count);
