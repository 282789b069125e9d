/* The memory that the judge shares with the two ends of a connection, so that what a killed end had done is still
 * known. The judge is the test's main process, and each end is a child of it. */
#pragma once

#include "crashes/campaign/face.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <sys/types.h>

enum phase { SETTING_UP, CONVERSING, PARTING, CLEANING_UP, PHASES };

struct record {
	_Atomic enum phase phase;
	atomic_int step;
	atomic_size_t offered, accepted, received;
	atomic_int error; /* the first error */
	atomic_bool has_contact, was_on_path, saw_clean_end;
	atomic_bool was_disturbed, was_continued;
	atomic_bool has_left, is_done;
	_Atomic enum phase struck_in;
	_Atomic pid_t successor;
};

struct slot {
	sem_t start, peers_contact;
	struct role role;
	struct record record;
};

struct board {
	int fd;
	struct inventory inherited; /* from the judge */
	sem_t wakeup;               /* posted to wake the judge */
	struct plan plan;
	struct slot slots[2];
};

extern struct board *board;

/* actor.c */
#define AFTER_EXEC "--after-exec"
_Noreturn void act(const struct face *face, int side);
_Noreturn void act_after_exec(const struct face *face, int side);

/* disturbance.c */
/* True in a child that is to carry on. */
bool start_disturbance(int side);
/* Waits until the disturbance is over, which for a fatal one is never. */
void finish_disturbance(int side);

/* leftovers.c */
struct inventory take_inventory(void);
void expect_no_leftovers(const struct face *face, bool has_peer);
