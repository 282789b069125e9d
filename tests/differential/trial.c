#include "trial.h"

#include "steps.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

/* While shrinking a hang, each attempt is likely to hang, and a false hang costs only a misleading reproduction. */
enum { SHRINK_TIMEOUT_MS = 400 };

bool trial_differs(struct trial *trial, int hang_timeout_ms)
{
	trial->kernel.hang_timeout_ms = trial->subject.hang_timeout_ms = hang_timeout_ms;
	trial->subject.reference = &trial->kernel.transcript;
	play_script(&trial->kernel, &trial->script);
	if (trial->kernel.has_failed)
		return true;
	play_script(&trial->subject, &trial->script);
	return trial->subject.has_failed;
}

static const struct run *failed_run(const struct trial *trial)
{
	return trial->kernel.has_failed ? &trial->kernel : &trial->subject;
}

/* Keeps the steps that did something before the difference. */
static void drop_idle_steps(struct trial *trial)
{
	const struct run *run = failed_run(trial);
	bool had_effect[STEPS_MAX] = { 0 };
	for (int line = 1; line < run->transcript.length; line++)
		had_effect[run->transcript.lines[line].step] = true;
	int kept = 0;
	for (int i = 0; i < trial->script.length; i++)
		if (had_effect[trial->script.steps[i].number])
			trial->script.steps[kept++] = trial->script.steps[i];
	trial->script.length = kept;
}

static bool differs_without(struct trial *trial, int first, int count)
{
	static struct trial attempt;
	struct script *script = &attempt.script;
	*script = trial->script;
	count = first + count < script->length ? count : script->length - first;
	script->length -= count;
	memmove(script->steps + first, script->steps + first + count,
	        (size_t)(script->length - first) * sizeof *script->steps);
	attempt.subject.preload = trial->subject.preload;
	bool has_hung = failed_run(trial)->has_hung;
	if (!trial_differs(&attempt, has_hung ? SHRINK_TIMEOUT_MS : trial->kernel.hang_timeout_ms) ||
	    attempt.kernel.has_failed != trial->kernel.has_failed || failed_run(&attempt)->has_hung != has_hung)
		return false;
	*trial = attempt;
	drop_idle_steps(trial);
	return true;
}

void trial_shrink(struct trial *trial, int seconds)
{
	time_t deadline = time(NULL) + seconds;
	drop_idle_steps(trial);
	for (int count = (trial->script.length + 1) / 2; count > 0;) {
		bool has_shrunk = false;
		for (int first = 0; first < trial->script.length && time(NULL) < deadline;) {
			if (differs_without(trial, first, count))
				has_shrunk = true;
			else
				first += count;
		}
		if (count > 2 || !has_shrunk)
			count /= 2;
	}
}

void trial_print(const struct trial *trial)
{
	const struct transcript *kernel = &trial->kernel.transcript, *failed = &failed_run(trial)->transcript;
	int last = failed->length - 1;
	for (int line = 0; line < last; line++)
		printf("         %s\n", failed->lines[line].text);
	printf("kernel:  %s\n", last < kernel->length ? kernel->lines[last].text : "(nothing more)");
	if (failed != kernel)
		printf("subject: %s\n", failed->lines[last].text);
}
