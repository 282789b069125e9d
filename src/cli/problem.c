#include "cli/problem.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char problem[PROBLEM_MAX];

void problem_set(const char *format, ...)
{
	if (problem[0])
		return;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(problem, sizeof problem, format, arguments);
	va_end(arguments);
	make_printable(problem);
}

const char *problem_text(void)
{
	return problem;
}

void problem_prefix(const char *format, ...)
{
	char context[PROBLEM_MAX], cause[PROBLEM_MAX];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(context, sizeof context, format, arguments);
	va_end(arguments);
	memcpy(cause, problem, sizeof cause);
	problem_clear();
	problem_set("%s: %s", context, cause);
}

void problem_print(const char *command)
{
	fprintf(stderr, "%s: %s\n", command, problem);
}

void problem_clear(void)
{
	problem[0] = '\0';
}

int status_after_output(int status)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	fprintf(stderr, "shunt: cannot write the output: %s\n", strerror(errno));
	return EXIT_FAILURE;
}

void make_printable(char *text)
{
	for (; *text; text++)
		if (*text < ' ' || *text > '~')
			*text = '?';
}

void name_list_add(char list[NAME_LIST_MAX], const char *prefix, const char *name)
{
	size_t used = strlen(list);
	snprintf(list + used, NAME_LIST_MAX - used, "%s%s%s", used ? ", " : "", prefix, name);
}
