/* How each step becomes calls. A step is left out if its result would depend on a race. */
#pragma once

#include "forms.h"
#include "run.h"

/* A step, with the descriptor and the idle thread that it falls to. */
struct cue {
	struct run *run;
	struct ledger *ledger;
	const struct step *step;
	struct place place;
	struct process *process;
	struct end *end;
	int actor;
};

void play_script(struct run *run, const struct script *script);

/* Gives NONE if every thread of the process is blocked. */
int idle_actor(const struct ledger *ledger, int process, unsigned preferred_thread);
/* The step's own verb, on its own descriptor. */
struct order order_for(const struct cue *cue, enum verb verb);
/* Whether one blocked wait could see a change at either end of the connection first. */
bool both_ends_awaited(const struct cue *cue);

static inline bool is_being_read(const struct cue *cue)
{
	return ledger_ends_read(cue->ledger) & 1U << cue->step->end;
}

void step_write(const struct cue *cue);
void step_read(const struct cue *cue);
void step_flood(const struct cue *cue);

void step_poll(const struct cue *cue);
void step_epoll_ctl(const struct cue *cue);
void step_epoll_wait(const struct cue *cue);

void step_connect(struct run *run, const struct step *step);
void step_query(const struct cue *cue);
void step_set(const struct cue *cue);
void step_shutdown(const struct cue *cue);
void step_dup(const struct cue *cue);
void step_pass(const struct cue *cue);
void step_close(const struct cue *cue);

void step_fork(const struct cue *cue);
void step_exec(const struct cue *cue);
void step_exit(const struct cue *cue);
void step_kill(const struct cue *cue);
