#include "cli/kernel_file.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool kernel_file_read(char *out, size_t size, const char *format, ...)
{
	char path[PATH_MAX];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(path, sizeof path, format, arguments);
	va_end(arguments);
	FILE *file = fopen(path, "re");
	if (!file || !fgets(out, (int)size, file))
		out[0] = '\0';
	if (file)
		fclose(file);
	out[strcspn(out, "\n")] = '\0';
	return out[0];
}
