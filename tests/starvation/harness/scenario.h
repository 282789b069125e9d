/* What a starvation test uses. A scenario is a server and a client that connect, check each other's bytes and
 * disconnect. A trial plays it for two rounds in the same two processes. In the first, one process is short of a
 * resource, and either may give up with a clear error. In the second, the shortage is over, and both must succeed on
 * the path under test. */
#pragma once

#include "support/suite.h"

#include <stdlib.h>

enum role { SERVER, CLIENT, ROLES };
enum { ANNOUNCEMENT_MAX = 128, SLICE_MS = 5, RETRY_MS = 30 };

struct scenario {
	/* The server's and the client's part. Each returns false once a call has failed. */
	bool (*play[ROLES])(void);
	/* Releases whatever `play` has acquired, however far it got. */
	void (*tear_down)(void);
};

/* Runs all the trials of a scenario. A test case calls this. */
void starve(const struct scenario *scenario);
/* As starve, for a scenario whose trials take seconds: even the long form runs only a sample. */
void starve_sparingly(const struct scenario *scenario);

/* works, is_made and gives_zero return whether a call succeeded, and fail the case on an error that the shortage does
 * not explain. */
#define works(call) check_outcome((long)(call) < 0 ? errno_or_unknown() : 0, #call)
#define is_made(call) check_outcome((call) ? 0 : errno_or_unknown(), #call)
/* For a call that returns its errno, of either sign. */
#define gives_zero(call) check_outcome(abs(call), #call)

bool check_outcome(int error, const char *call);
int errno_or_unknown(void);

/* Whether there is no shortage in this round. */
bool has_everything(void);
/* Whether the shortage ends by itself, as all but a sandbox's do. */
bool shortage_is_temporary(void);
/* Whether everything that the path under test needs is available. */
bool must_be_fast(void);
void expect_path(const char *path);
/* Call once the program has opened its own descriptors. Under the preload, a shortage of descriptors begins only
 * then. */
void note_descriptors_opened(void);

/* A port that no other round has used lately. */
uint16_t fresh_port(void);
/* The server calls this once it listens. `text`, such as its address, is passed to the client. */
void announce_listening(const char *text);
/* Waits until the server listens, and returns its text. NULL if the server gave up first. */
const char *await_listening(void);
/* For ending waits that the API itself never would, such as a server's wait for a client that has given up. */
bool peer_gave_up(void);
bool peer_is_finished(void);
/* Waits until the peer has finished too, and returns true. For APIs in which closing first could cut off the peer's
 * last step. */
bool finish_together(void);
/* The bytes that this end's sends, or the peer's, have accepted in this round. */
void count_sent(size_t bytes);
size_t sent_by_peer(void);
