/* The entry point of libexec/shunt/shunt, which bin/shunt executes for the commands that need more than libc. It is a
 * separate program so that `shunt run` loads none of their libraries. */
#include "cli/commands.h"
#include "cli/problem.h"

#include <string.h>

static const struct {
	const char *name;
	int (*main)(int argc, char **argv);
} commands[] = {
	{ "bench", bench_command }, { "stat", stat_command },     { "off", switch_command },
	{ "on", switch_command },   { "doctor", doctor_command }, { DOCTOR_PLAIN_TCP, doctor_plain_tcp_command },
};

int main(int argc, char **argv)
{
	for (size_t i = 0; argc > 1 && i < sizeof commands / sizeof *commands; i++)
		if (strcmp(argv[1], commands[i].name) == 0)
			return status_after_output(commands[i].main(argc - 1, argv + 1));
	problem_set("this program is a part of bin/shunt: run that instead");
	problem_print("shunt");
	return EXIT_USAGE;
}
