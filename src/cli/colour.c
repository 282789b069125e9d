#include "cli/colour.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const escapes[] = {
	[COLOUR_NONE] = "\033[0m",   [COLOUR_BOLD] = "\033[1m",    [COLOUR_DIM] = "\033[2m",
	[COLOUR_GREEN] = "\033[32m", [COLOUR_YELLOW] = "\033[33m", [COLOUR_RED] = "\033[31m",
	[COLOUR_CYAN] = "\033[36m",
};

bool colour_is_wanted(FILE *out)
{
	const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
	return !(refusal && *refusal) && terminal && *terminal && strcmp(terminal, "dumb") != 0 && isatty(fileno(out));
}

void colour_print(FILE *out, enum colour colour, const char *format, ...)
{
	const bool is_coloured = colour != COLOUR_NONE && colour_is_wanted(out);
	if (is_coloured)
		fputs(escapes[colour], out);
	va_list arguments;
	va_start(arguments, format);
	vfprintf(out, format, arguments);
	va_end(arguments);
	if (is_coloured)
		fputs(escapes[COLOUR_NONE], out);
}
