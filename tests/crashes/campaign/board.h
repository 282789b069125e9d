/* The memory that the judge shares with the two ends, so that what a killed end had done is still known. */
#pragma once

#include "crashes/campaign/face.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <sys/types.h>

enum phase { SETTING_UP, CONVERSING, PARTING, TIDYING, PHASES };

struct record {
	_Atomic enum phase phase;
	atomic_int step;
	atomic_size_t offered, accepted, received;
	atomic_int error; /* the first */
	atomic_bool has_card, was_on_path, saw_clean_end;
	atomic_bool was_disturbed, was_continued;
	atomic_bool has_left, is_done;
	_Atomic enum phase struck_in;
	_Atomic pid_t heir;
};

struct seat {
	sem_t start, peers_card;
	struct role role;
	struct record record;
};

struct board {
	int fd;
	struct inventory inherited; /* from the judge */
	sem_t news;                 /* for the judge */
	struct plan plan;
	struct seat seats[2];
};

extern struct board *board;

/* actor.c */
#define AFTER_EXEC "--after-exec"
_Noreturn void act(const struct face *face, int side);
_Noreturn void act_after_exec(const struct face *face, int side);

/* disturbance.c */
/* True in a child that is to carry on. */
bool start_disturbance(int side);
/* Waits until it is over, which for a fatal one is never. */
void finish_disturbance(int side);

/* leftovers.c */
struct inventory take_inventory(void);
void expect_no_leftovers(const struct face *face, bool has_peer);
