/* The memory that the judge shares with the victim and the survivor. Every atomic is sequentially consistent, and a
 * plain field is read only after a flag that its writer sets later, or after that writer has ended. */
#pragma once

#include "crashes/survivor/plan.h"
#include "support/sockets.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdint.h>

enum { FAULT_SIZE = 128 };

/* A send that is under way has delivered between `accepted` and `offered`. */
struct counts {
	atomic_size_t offered, accepted, received;
};

struct victim_record {
	struct counts counts;
	int fd;
	atomic_int last_ping;
	atomic_bool is_reading, has_sent_burst;
	atomic_bool is_ending, has_ended; /* it has begun a shutdown, close or exit; that call has returned */
	/* Whether the opening pings ended on the ring, and how many of their bytes went by TCP. */
	atomic_bool reached_ring;
	uint64_t pings_by_tcp;
	/* The judge found no zero linger, which a sender keeps from the opening of its ring to the end of its replay.
	 */
	atomic_bool halted_with_nothing_to_replay;
};

struct survivor_record {
	struct counts counts;
	atomic_bool is_handing_over, reader_has_begun, is_done;
	bool handed_over_after_death;
	int shutdown_error;
	int ending;             /* 0 for end-of-file, or the errno */
	uint32_t events_seen;   /* in any wait */
	uint32_t events_missed; /* of POLLRDHUP, POLLERR and POLLHUP, by a wait that came after the ending had */
	struct {
		bool was_probed;
		int events, read_result, error, send_result; /* a failure is a negative errno */
	} afterwards;
};

struct board {
	int fd;
	bool has_ipv6;
	struct round {
		struct plan plan;
		struct address address;
		atomic_bool is_listening, is_traced, is_accepted;
		atomic_bool is_struck, kill_is_imminent, is_dead;
		size_t sent_before_strike; /* by the survivor */
		sem_t continuation;
		struct victim_record victim;
		struct survivor_record survivor;
		atomic_bool has_fault;
		char fault[FAULT_SIZE]; /* the first that an end has noticed itself */
	} round;
};

extern struct board *board;

static inline const struct plan *plan(void)
{
	return &board->round.plan;
}

/* ends.c: what both ends use. */
void sleep_us(int microseconds);
/* Waits for a condition on the board. The judge keeps the deadline. */
#define await(condition)                                                                                               \
	while (!(condition))                                                                                           \
	sleep_us(100)
/* Unless it holds, tells the judge and exits. */
void expect(bool holds, const char *fault);
int make_connection(bool listens);
/* Sends the stream's next bytes. Only EAGAIN is no fault. */
void send_next(int fd, struct counts *counts, size_t size, int flags);
/* Checks that these are the stream's next bytes, and that the peer has sent them. */
void check_next(const void *bytes, size_t size, const struct counts *counts, const struct counts *peers);

/* victim.c */
_Noreturn void play_victim(void);

/* survivor.c */
#define AS_READER "--reader"
#define AS_RECEIVER "--receiver"
_Noreturn void play_survivor(void);
/* In a new program image, with the board mapped. */
_Noreturn void play_successor(const char *role, int fd);

/* reading.c */
void watch_with_epoll(int fd);
/* Reads with recv. False at the ending, which it records. */
bool receive_some(int fd, size_t most);
/* Reads by the plan's method, or from `file` unless that is NULL. Records what it saw, and exits. */
_Noreturn void read_to_the_end(int fd, FILE *file);

/* verdict.c */
/* Whether the reader bypasses the ring, and got its socket while the sender had yet to replay. */
bool reader_depends_on_sender(void);
/* What the round got wrong, or NULL. Sets *was_excused if it ended in the one reset that shunt may add. */
const char *find_fault(bool *was_excused);
