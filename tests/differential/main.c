/* The differential tester's command line. */
#include "actor/actor.h"
#include "actors.h"
#include "trial.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char help[] =
	"Usage: test-differential [OPTION...]\n\n"
	"Plays random socket calls on kernel TCP and again under a preload, and compares them.\n\n"
	"  --preload LIBRARY   loaded with SHUNT_EAGER=1; without it, TCP is compared with itself\n"
	"  --seed N            the first script (default 1)\n"
	"  --count N           how many scripts (default 1)\n"
	"  --steps LIST        play only these steps, such as 0,4,17\n"
	"  --shrink SECONDS    the time for shortening a script that differs (default 60)\n"
	"  --patience MS       the time after which a call counts as hung (default 20000)\n"
	"  --print             print every call\n\n"
	"The exit status is 0 if the runs agree, 1 if they differ, and 2 if the tester cannot run.\n";

static struct {
	const char *preload, *steps;
	uint64_t seed, count, shrink_seconds, hang_timeout_ms;
	bool prints;
} settings = { .seed = 1, .count = 1, .shrink_seconds = 60, .hang_timeout_ms = 20000 };

static _Noreturn void refuse(void)
{
	fputs(help, stderr);
	exit(2);
}

static uint64_t number_before(const char **text, char separator)
{
	char *rest;
	uint64_t number = strtoull(*text, &rest, 10);
	if (rest == *text || (*rest && *rest != separator))
		refuse();
	*text = rest + (*rest != 0);
	return number;
}

static void read_flags(int argc, char **argv)
{
	static const struct option flags[] = {
		{ "preload", required_argument, NULL, 'l' }, { "seed", required_argument, NULL, 's' },
		{ "count", required_argument, NULL, 'c' },   { "steps", required_argument, NULL, 'o' },
		{ "shrink", required_argument, NULL, 'k' },  { "patience", required_argument, NULL, 'w' },
		{ "print", no_argument, NULL, 'p' },         { 0 },
	};
	for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
		const char *text = optarg;
		if (flag == 'l')
			settings.preload = text;
		else if (flag == 's')
			settings.seed = number_before(&text, 0);
		else if (flag == 'c')
			settings.count = number_before(&text, 0);
		else if (flag == 'o')
			settings.steps = text;
		else if (flag == 'k')
			settings.shrink_seconds = number_before(&text, 0);
		else if (flag == 'w')
			settings.hang_timeout_ms = number_before(&text, 0);
		else if (flag == 'p')
			settings.prints = true;
		else
			refuse();
	}
	if (optind < argc)
		refuse();
	/* The loader would only warn, and TCP would agree with itself. */
	if (settings.preload && access(settings.preload, R_OK) < 0)
		give_up(settings.preload);
}

static void keep_steps(struct script *script, const char *list)
{
	struct script whole = *script;
	for (script->length = 0; *list;) {
		uint64_t number = number_before(&list, ',');
		if (number >= (uint64_t)whole.length || script->length == STEPS_MAX)
			refuse();
		script->steps[script->length++] = whole.steps[number];
	}
}

static void report_difference(struct trial *trial, const char *program, uint64_t seed)
{
	trial_shrink(trial, (int)settings.shrink_seconds);
	printf("seed %" PRIu64 " differs (s2:a0 is slot 2, holding the accepted end of connection 0):\n", seed);
	trial_print(trial);
	printf("to repeat: %s", program);
	if (settings.preload)
		printf(" --preload %s", settings.preload);
	printf(" --seed %" PRIu64, seed);
	for (int i = 0; i < trial->script.length; i++)
		printf("%s%d", i ? "," : " --steps ", trial->script.steps[i].number);
	printf("\n");
}

static void add_tally(struct tally *sum, const struct tally *part)
{
	sum->calls += part->calls;
	sum->bytes_read += part->bytes_read;
	sum->bytes_read_from_tcp += part->bytes_read_from_tcp;
	sum->writes += part->writes;
	sum->writes_past_tcp += part->writes_past_tcp;
}

int main(int argc, char **argv)
{
	if (argc == 3 && strcmp(argv[1], ACTOR_FLAG) == 0)
		actor_main(argv[2][0] - '0');
	read_flags(argc, argv);
	actors_prepare();
	static struct trial trial;
	struct tally sum = { 0 };
	trial.subject.preload = settings.preload;
	for (uint64_t seed = settings.seed; seed - settings.seed < settings.count; seed++) {
		script_generate(&trial.script, seed);
		if (settings.steps)
			keep_steps(&trial.script, settings.steps);
		if (trial_differs(&trial, (int)settings.hang_timeout_ms)) {
			report_difference(&trial, argv[0], seed);
			return 1;
		}
		for (int line = 0; settings.prints && line < trial.kernel.transcript.length; line++)
			puts(trial.kernel.transcript.lines[line].text);
		add_tally(&sum, &trial.subject.tally);
	}
	printf("agreed: calls=%" PRIu64 " bytes=%" PRIu64 " bytes_by_tcp=%" PRIu64 " writes=%" PRIu64
	       " writes_by_tcp=%" PRIu64 "\n",
	       sum.calls, sum.bytes_read, sum.bytes_read_from_tcp, sum.writes, sum.writes - sum.writes_past_tcp);
	return 0;
}
