/* How each step becomes calls. A step is left out if its result would depend on a race. */
#pragma once

#include "forms.h"
#include "run.h"

/* A step, with the descriptor and the idle thread that are to carry it out. */
struct context {
	struct run *run;
	struct tracker *tracker;
	const struct step *step;
	struct place place;
	struct process *process;
	struct end *end;
	int actor;
};

void play_script(struct run *run, const struct script *script);
void play_step(struct run *run, const struct step *step);

/* Gives NONE if the process is stopped, or every thread of it is blocked. */
int idle_actor(const struct tracker *tracker, int process, unsigned preferred_thread);
/* The step's own verb, on its own descriptor. */
struct order order_for(const struct context *context, enum verb verb);
/* Whether one blocked wait could see a change at either end of the connection first. */
bool ending_would_race(const struct context *context);
/* Whether the other end of the step's connection is among tracker_ends_awaited_twice. */
bool peer_is_awaited_twice(const struct context *context);
/* Whether these ends, as bits, may go to a reader that bypasses the ring: stdio, a new program, or the receiver of
 * SCM_RIGHTS. Under shunt such a reader waits for the sender's replay, so the sender must not be stopped, and is then
 * given its time. */
bool may_hand_over(const struct context *context, unsigned ends);
/* As may_hand_over for the step's own end, if the form uses stdio. */
bool may_use_form(const struct context *context, enum verb verb, unsigned form);

static inline bool is_being_read(const struct context *context)
{
	return tracker_ends_read(context->tracker) & 1U << context->step->end;
}

void step_write(const struct context *context);
void step_read(const struct context *context);
void step_flood(const struct context *context);
void step_backlog(const struct context *context);

void step_poll(const struct context *context);
void step_epoll_ctl(const struct context *context);
void step_epoll_wait(const struct context *context);

void step_connect(struct run *run, const struct step *step);
void step_query(const struct context *context);
void step_set(const struct context *context);
void step_shutdown(const struct context *context);
void step_dup(const struct context *context);
void step_pass(const struct context *context);
void step_close(const struct context *context);

void step_fork(const struct context *context);
void step_exec(const struct context *context);
void step_exit(const struct context *context);
void step_kill(const struct context *context);
/* One process is stopped at a time. The next such step continues it, or kills it. */
void step_stop(const struct context *context);
int stopped_process(const struct tracker *tracker);
void end_stop(struct run *run, bool kills);
