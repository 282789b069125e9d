/* inih is given lines that line.c has already normalised, because its rules for indentation, comments and long lines
 * differ from CCI's, and can be changed only for the whole process. */
#include "faces/cci/devices/config.h"

#include <ini.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "faces/cci/devices/line.h"

/* inih silently truncates a longer section name. */
enum { SECTION_NAME_MAX = 49 };

struct reading {
	FILE *file;
	struct catalog *catalog;
	struct device *device; /* NULL until the section's first key */
	int line, section_line;
	bool has_device;
	/* These three describe the first fault found in the file. */
	int status;
	int problem_line;
	char problem[DEVICE_PROBLEM_MAX];
};

__attribute__((format(printf, 3, 4))) static void fail(struct reading *reading, int line, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(reading->problem, sizeof reading->problem, format, arguments);
	va_end(arguments);
	reading->status = CCI_ERROR;
	reading->problem_line = line;
}

static void end_section(struct reading *reading)
{
	struct device *device = reading->device;
	if (device && !device->visible.transport)
		fail(reading, device->line, "[%s] needs a line such as \"transport = tcp\"", device->visible.name);
	reading->device = NULL;
}

/* Takes the spaces out of "[ name ]". */
static void begin_section(struct reading *reading, char *line)
{
	const char *name = line + 1 + strspn(line + 1, " ");
	size_t length = strcspn(name, "]");
	bool closed = strcmp(name + length, "]") == 0;
	if (length && name[length - 1] == ' ')
		length--;
	if (!closed || length == 0 || length > SECTION_NAME_MAX) {
		fail(reading, reading->line, "expected [name] alone, with 1 to %d bytes of name, not \"%s\"",
		     SECTION_NAME_MAX, line);
		return;
	}
	memmove(line + 1, name, length);
	memcpy(line + 1 + length, "]", sizeof "]");
	end_section(reading);
	reading->section_line = reading->line;
}

static void check_line(struct reading *reading, char *line)
{
	size_t key_length = strcspn(line, "=:");
	if (line[0] == '[')
		begin_section(reading, line);
	else if (line[0] && (key_length == 0 || !line[key_length] || strcspn(line, " ") + 1 < key_length))
		fail(reading, reading->line, "expected [name] or key = value, not \"%s\"", line);
	else if (line[0] && !reading->section_line)
		fail(reading, reading->line, "\"%s\" belongs under a device's [name]", line);
}

static char *give_line(char *line, int capacity, void *context)
{
	struct reading *reading = context;
	if (reading->status != CCI_SUCCESS)
		return NULL;
	reading->line++;
	/* One byte short, because some releases of inih take a full buffer for a part of a line. */
	switch (line_read(reading->file, line, (size_t)capacity - 1)) {
	case LINE_READ:
		check_line(reading, line);
		return reading->status == CCI_SUCCESS ? line : NULL;
	case LINE_NONE_LEFT:
		if (ferror(reading->file))
			fail(reading, reading->line, "cannot read the file: %m");
		else
			end_section(reading);
		break;
	case LINE_TOO_LONG:
		fail(reading, reading->line, "the line is longer than %d bytes, its comment aside", capacity - 2);
		break;
	case LINE_NOT_TEXT:
		fail(reading, reading->line, "the line has a zero byte; if the file is UTF-16, save it as UTF-8");
		break;
	}
	return NULL;
}

static char *copy_unquoted(const char *value)
{
	size_t length = strlen(value);
	bool quoted = length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0];
	return quoted ? strndup(value + 1, length - 2) : strdup(value);
}

static int add_setting(struct reading *reading, const char *section, const char *key, const char *value)
{
	if (!reading->device && !(reading->device = catalog_add(reading->catalog, section)))
		return CCI_ENOMEM;
	reading->device->line = reading->section_line;
	reading->has_device = true;
	char *bare = copy_unquoted(value);
	int status = bare ? device_set(reading->device, key, bare, reading->problem) : CCI_ENOMEM;
	free(bare);
	return status == CCI_EINVAL ? CCI_ERROR : status;
}

static int take_setting(void *context, const char *section, const char *key, const char *value)
{
	struct reading *reading = context;
	reading->status = add_setting(reading, section, key, value);
	reading->problem_line = reading->line;
	return reading->status == CCI_SUCCESS;
}

int config_read(const char *path, struct catalog *catalog)
{
	struct reading reading = { .file = fopen(path, "re"), .catalog = catalog };
	if (!reading.file) {
		fprintf(stderr, "cci: cannot open %s, which CCI_CONFIG names: %m\n", path);
		return CCI_ERROR;
	}
	int refused_line = ini_parse_stream(give_line, &reading, take_setting, &reading);
	fclose(reading.file);
	if (refused_line < 0)
		return CCI_ENOMEM;
	if (refused_line && reading.status == CCI_SUCCESS)
		fail(&reading, refused_line, "expected [name] or key = value");
	if (reading.status == CCI_ERROR)
		fprintf(stderr, "cci: %s: line %d: %s\n", path, reading.problem_line, reading.problem);
	if (reading.status == CCI_SUCCESS && !reading.has_device)
		fprintf(stderr, "cci: %s lists no device; unset CCI_CONFIG to have the default ones\n", path);
	return reading.status;
}
