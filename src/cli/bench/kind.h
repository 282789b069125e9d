/* A kind of test: one file in kinds/ that fills in a struct kind and names it in REGISTER_KIND. The sizes, warm-up,
 * repeats, statistics and output are common to all kinds. Nothing here assumes that a kind uses sockets. */
#pragma once

#include "cli/bench/clock.h"
#include "cli/bench/control.h"
#include "cli/bench/meter.h"
#include "cli/bench/params.h"
#include "cli/bench/placement.h"
#include "cli/problem.h"

enum { PATH_TEXT_MAX = 16, REASON_TEXT_MAX = 256 };

/* What the two ends have agreed. */
struct session {
	struct control *control; /* its addresses are ones on which the two ends reach each other */
	const struct params *params;
	struct placement placement;
	uint16_t data_port; /* on the server, where a kind should listen; 0 for any port */
};

/* One end of one kind of test, over one transport. */
struct trial {
	const struct session *session;
	const struct kind *kind;
	const struct transport *transport;
	bool is_client;
	void *state; /* the kind's own */
	/* On a transport of shunt's, `open` fills these in with what the library says. */
	char path[PATH_TEXT_MAX], reason[REASON_TEXT_MAX];
	struct meter meter;
};

struct workload {
	size_t size;
	uint64_t count; /* of messages in a burst */
	uint64_t iterations;
};

enum shape {
	ROUND_TRIPS, /* count is 1 and iterations fill the time; judged by the median of meter_lap */
	BURSTS,      /* count fills the time; judged by messages a second */
};

/* Both ends run each operation at the same time. A wait should end on stop_signal, and after STALL_LIMIT_S. */
struct kind {
	const char *name;    /* what is measured, such as "latency" */
	const char *variant; /* by what means, such as "stream" */
	int order;           /* in the table, lowest first */
	enum shape shape;
	unsigned transports; /* of transport_bit() */
	/* Connects the two ends. May return UNAVAILABLE; pass on what trial_receive_setup returns. */
	int (*open)(struct trial *trial);
	/* Waits for the other end, then does the work between meter_start and meter_stop. */
	int (*run)(struct trial *trial, const struct workload *workload);
	/* Also called after a failed open, and with --fork in both server processes. */
	void (*close)(struct trial *trial);
	struct kind *next; /* the registry's */
};

#define REGISTER_KIND(kind)                                                                                            \
	__attribute__((constructor)) static void register_##kind(void)                                                 \
	{                                                                                                              \
		kind_register(&(kind));                                                                                \
	}

void kind_register(struct kind *kind);
const struct kind *kind_first(void);
/* NULL if there is none. */
const struct kind *kind_find(const char *name, const char *variant);
/* A list is comma-separated. A word in it picks kinds by name, by variant, or as VARIANT-NAME. */
int kind_list_check(const char *list);
bool kind_list_picks(const char *list, const struct kind *kind);

/* During `open`, carries a few bytes, such as an address or a key, to the other end, which expects just as many. */
int trial_send_setup(struct trial *trial, const void *bytes, size_t length);
int trial_receive_setup(struct trial *trial, void *bytes, size_t length);

/* Whether the ends should sleep while they wait. Unless told otherwise they spin, but not on a shared CPU. */
bool session_blocks(const struct session *session);
