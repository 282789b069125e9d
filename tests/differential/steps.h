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
void play_step(struct run *run, const struct step *step);

/* Gives NONE if the process is stopped, or every thread of it is blocked. */
int idle_actor(const struct ledger *ledger, int process, unsigned preferred_thread);
/* The step's own verb, on its own descriptor. */
struct order order_for(const struct cue *cue, enum verb verb);
/* Whether one blocked wait could see a change at either end of the connection first. */
bool both_ends_awaited(const struct cue *cue);
/* Whether these ends, as bits, may go to a foreign reader: stdio, a new program, or the receiver of SCM_RIGHTS. Under
 * shunt such a reader waits for the sender's replay, so the sender must not be stopped, and is then given its time. */
bool may_hand_over(const struct cue *cue, unsigned ends);
/* The same for the step's own end, if the form is one of stdio. */
bool may_use_form(const struct cue *cue, enum verb verb, unsigned form);

static inline bool is_being_read(const struct cue *cue)
{
	return ledger_ends_read(cue->ledger) & 1U << cue->step->end;
}

void step_write(const struct cue *cue);
void step_read(const struct cue *cue);
void step_flood(const struct cue *cue);
void step_backlog(const struct cue *cue);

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
/* One process is stopped at a time. The next such step continues it, or kills it. */
void step_stop(const struct cue *cue);
int stopped_process(const struct ledger *ledger);
void end_stop(struct run *run, bool kills);
