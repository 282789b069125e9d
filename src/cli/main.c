/* The entry point of bin/shunt. It handles `shunt run` itself, and executes libexec/shunt/shunt for the other
 * commands. */
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/prefix.h"
#include "cli/problem.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct command {
	const char *name;
	int (*main)(int argc, char **argv); /* NULL if the program in libexec has it */
	const char *summary;
} commands[] = {
	{ "run", run_command, "run a program with its sockets on the fastest path" },
	{ "bench", NULL, "measure each path beside kernel TCP and a Unix socket" },
	{ "stat", NULL, "list connections, with the path that each took and why" },
	{ "doctor", NULL, "try each path, or say what shunt would do for a running program" },
	{ "off", NULL, "return running programs' connections to kernel TCP" },
	{ "on", NULL, "let them move to shared memory again" },
};
enum { COMMAND_COUNT = sizeof commands / sizeof *commands };

static void print_help(FILE *out)
{
	fputs("Usage: shunt COMMAND [ARGUMENT...]\n"
	      "       shunt --help | --version\n\n"
	      "Commands:\n",
	      out);
	for (size_t i = 0; i < COMMAND_COUNT; i++)
		fprintf(out, "  %-7s%s\n", commands[i].name, commands[i].summary);
	fputs("\n'shunt COMMAND --help' describes one command.\n\n"
	      "Example:\n"
	      "  shunt bench\n",
	      out);
}

static int refuse(const char *word)
{
	const char *name = word + strspn(word, "-");
	struct nearest nearest = { .word = name, .length = strlen(name) };
	for (size_t i = 0; i < COMMAND_COUNT; i++)
		nearest_offer(&nearest, "", commands[i].name);
	nearest_offer(&nearest, "--", "help");
	nearest_offer(&nearest, "--", "version");
	problem_set("unknown %s '%s': %s", word[0] == '-' ? "flag" : "command", word, nearest_advice(&nearest).text);
	problem_print("shunt");
	return EXIT_USAGE;
}

static int exec_libexec(char **argv)
{
	char program[PATH_MAX];
	if (prefix_path("libexec/shunt/shunt", program) == 0) {
		execv(program, argv);
		problem_set("cannot run %s: %s", program, strerror(errno));
	}
	problem_print("shunt");
	return EXIT_OWN_FAILURE;
}

static int dispatch(int argc, char **argv)
{
	if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
		print_help(stdout);
		return EXIT_SUCCESS;
	}
	if (strcmp(argv[1], "--version") == 0) {
		puts("shunt " SHUNT_VERSION);
		return EXIT_SUCCESS;
	}
	for (size_t i = 0; i < COMMAND_COUNT; i++) {
		if (strcmp(argv[1], commands[i].name) != 0)
			continue;
		flags_hint_at_settings();
		return commands[i].main ? commands[i].main(argc - 1, argv + 1) : exec_libexec(argv);
	}
	return refuse(argv[1]);
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	return status_after_output(dispatch(argc, argv));
}
