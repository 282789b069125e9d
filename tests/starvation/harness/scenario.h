/* A scenario is two programs that meet, check each other's bytes and part. A trial plays it twice in the same two
 * processes: while one of them is short of something, when either may give up with a clear error, and again afterwards,
 * when both must succeed on the path under test. */
#pragma once

#include "support/suite.h"

#include <stdlib.h>

enum role { SERVER, CLIENT, ROLES };
enum { NOTICE_MAX = 128, SLICE_MS = 5, RETRY_MS = 30 };

struct scenario {
	/* False once a call has failed. */
	bool (*play[ROLES])(void);
	/* Gives back whatever either has got so far. */
	void (*tear_down)(void);
};

/* For a case to call. */
void starve(const struct scenario *scenario);
/* For one whose trials take seconds: the long form takes a sample too. */
void starve_sparingly(const struct scenario *scenario);

/* These give whether a call succeeded, and fail the case if its error is not one that the shortage explains. */
#define works(call) check_outcome((long)(call) < 0 ? errno_or_unknown() : 0, #call)
#define is_made(call) check_outcome((call) ? 0 : errno_or_unknown(), #call)
/* For a call that returns its errno, of either sign. */
#define gives_zero(call) check_outcome(abs(call), #call)

bool check_outcome(int error, const char *call);
int errno_or_unknown(void);

bool has_everything(void);
/* Whatever is short now comes back by itself. */
bool will_pass(void);
/* Nothing that the fastest path needs is short. */
bool must_be_fast(void);
void expect_path(const char *path);
/* Under the preload, a shortage of descriptors begins here. */
void note_descriptors_opened(void);

/* A port that no other round has used lately. */
uint16_t fresh_port(void);
/* From the server, once it listens. */
void post_notice(const char *text);
/* NULL if the server gave up first. */
const char *await_notice(void);
/* For the waits that the interface itself would never end, as for a client that cannot come. */
bool peer_gave_up(void);
bool peer_is_finished(void);
/* For interfaces in which leaving first could cut off the peer's last step. Gives true. */
bool finish_together(void);
/* The bytes that this end's sends, or the peer's, have accepted in this round. */
void count_sent(size_t bytes);
size_t sent_by_peer(void);
