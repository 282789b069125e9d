/* The text output of shunt doctor: a wrapped paragraph for each finding, and a conclusion. */
#include "cli/colour.h"
#include "cli/doctor/output.h"

#include <stdlib.h>
#include <string.h>

enum { LINE_WIDTH = 80, VERDICT_WIDTH = 9, CHECK_WIDTH = 15, LABEL_WIDTH = 8, MARGIN = VERDICT_WIDTH + CHECK_WIDTH };

/* Where to break a line of `room` columns. Never inside a word or quotes, so that a file name or a command can be
 * copied whole. */
static size_t line_length(const char *text, size_t room)
{
	size_t length = 0;
	bool is_quoted = false;
	for (size_t at = 0; at <= room || !length; at++) {
		if (!text[at])
			return at;
		if (text[at] == '\'')
			is_quoted = !is_quoted && (at == 0 || strchr(" (", text[at - 1]));
		if (text[at] == ' ' && !is_quoted)
			length = at;
	}
	return length;
}

/* Prints `text` wrapped and indented. The cursor must already be at the margin. */
static void print_wrapped(const char *text)
{
	for (int indent = 0; *text; indent = MARGIN) {
		size_t length = line_length(text, LINE_WIDTH - MARGIN);
		printf("%*s%.*s\n", indent, "", (int)length, text);
		text += length + strspn(text + length, " ");
	}
}

static void print_labelled(const char *label, enum colour colour, const char *text)
{
	if (!*text)
		return;
	printf("%*s", MARGIN - LABEL_WIDTH, "");
	colour_print(stdout, colour, "%-*s", LABEL_WIDTH, label);
	print_wrapped(text);
}

void output_finding(const struct finding *finding)
{
	static const enum colour colours[VERDICT_COUNT] = {
		[VERDICT_OK] = COLOUR_GREEN,       [VERDICT_ABSENT] = COLOUR_DIM, [VERDICT_SKIPPED] = COLOUR_DIM,
		[VERDICT_WARNING] = COLOUR_YELLOW, [VERDICT_FAILED] = COLOUR_RED,
	};
	colour_print(stdout, colours[finding->verdict], "%-*s", VERDICT_WIDTH, verdict_name(finding->verdict));
	colour_print(stdout, COLOUR_BOLD, "%-*s", CHECK_WIDTH, finding->check);
	print_wrapped(finding->summary);
	print_labelled("cause:", COLOUR_NONE, finding->cause);
	print_labelled("remedy:", COLOUR_CYAN, finding->remedy);
	fflush(stdout);
}

void output_conclusion(const struct examination *examination, int exit_status)
{
	char paths[PATH_LIST_MAX];
	path_list_format(examination->working_paths, paths);
	putchar('\n');
	if (exit_status == EXIT_SUCCESS)
		colour_print(stdout, COLOUR_GREEN, "%s", examination->request.demanded ? "As demanded." : "Healthy.");
	else if (exit_status == EXIT_WARNING)
		colour_print(stdout, COLOUR_YELLOW, "Working, with warnings.");
	else
		colour_print(stdout, COLOUR_RED, "Not healthy.");
	printf(" Paths that work: %s\n", *paths ? paths : "none");
}
