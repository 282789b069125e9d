#include "cli/bench/plain_echo.h"

#include "cli/bench/process.h"
#include "cli/commands.h"
#include "cli/prefix.h"
#include "cli/problem.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The client may never connect, or fall silent. */
enum { ECHO_LIMIT_S = 30 };

int plain_echo_exec(const char *first, const char *second)
{
	/* Seen from libexec/shunt/shunt, the prefix is libexec. */
	char launcher[PATH_MAX], program[PATH_MAX];
	if (prefix_path("../bin/shunt", launcher) < 0 || prefix_path("shunt/shunt", program) < 0)
		return FAILED;
	/* The doctor keeps only the start of the output, and log lines could push the report out of it. */
	unsetenv("SHUNT_LOG");
	execl(launcher, "shunt", "run", "--eager", "--report", "--", program, DOCTOR_PLAIN_TCP, first, second,
	      (char *)NULL);
	return fail("cannot run %s: %s", launcher, strerror(errno));
}

/* The report goes to the listener's standard error, since it may hold a reason that the other end cannot know. */
static _Noreturn void become_echo(int listener)
{
	char number[16];
	snprintf(number, sizeof number, "%d", listener);
	fcntl(listener, F_SETFD, 0);
	fcntl(listener, F_SETFL, 0);
	alarm(ECHO_LIMIT_S);
	plain_echo_exec(number, NULL);
	problem_print("shunt bench");
	_exit(EXIT_FAILURE);
}

int plain_echo_serve(struct control *control, uint16_t port)
{
	char text[ADDRESS_TEXT_MAX];
	struct address bound;
	address_format(&control->local, text);
	int listener = control_listen(text, port, &bound);
	if (listener < 0)
		return FAILED;
	pid_t child = process_fork();
	if (child == 0)
		become_echo(listener);
	close(listener);
	snprintf(text, sizeof text, "%u", address_port(&bound));
	return child < 0 || control_send(control, FRAME_PLAIN_ECHO, text, strlen(text)) < 0 ? FAILED
	                                                                                    : process_wait(child);
}
