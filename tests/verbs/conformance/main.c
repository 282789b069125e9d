/* conformance ADDRESS [--departures] [PREFIX]
 *
 * Runs the cases whose names begin with PREFIX on the first device, each in a process of its own. ADDRESS is an IP
 * address of this host. With --departures it runs the cases for which Soft-RoCE is no oracle, and not the others. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ends.h"

enum { CASE_SECONDS = 60 };

static void run_case(const struct conformance_case *one)
{
	int status = 0;
	printf("%s:", one->name);
	fflush(stdout);
	pid_t child = fork();
	NEED(child >= 0);
	if (child == 0) {
		alarm(CASE_SECONDS);
		one->run(one->variant);
		close_end(&a);
		close_end(&b);
		exit(EXIT_SUCCESS);
	}
	waitpid(child, &status, 0);
	if (status != 0)
		say("DIED(%#x)", (unsigned)status);
	putchar('\n');
}

int main(int argc, char **argv)
{
	const struct conformance_case *const tables[] = {
		transfer_cases, datagram_cases, queue_cases,  object_cases, state_cases,
		error_cases,    manager_cases,  option_cases, window_cases, NULL
	};
	if (argc < 2 || !set_host_address(argv[1])) {
		fputs("usage: conformance ADDRESS [--departures] [PREFIX]\n", stderr);
		return 2;
	}
	bool departures = argc > 2 && strcmp(argv[2], "--departures") == 0;
	const char *prefix = argc > 2 + departures ? argv[2 + departures] : "";
	for (size_t i = 0; tables[i]; i++)
		for (const struct conformance_case *one = tables[i]; one->name; one++) {
			if ((one->departure != NULL) != departures || strncmp(one->name, prefix, strlen(prefix)) != 0)
				continue;
			if (departures)
				printf("# %s\n", one->departure);
			run_case(one);
		}
	return EXIT_SUCCESS;
}
