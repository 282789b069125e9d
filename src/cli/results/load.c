#include "cli/results/load.h"

#include "cli/problem.h"
#include "cli/results/schema.h"
#include "cli/results/sheet.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

/* The limit is over twice the size of a run of every test at every size with 100 repeats. It also stops an endless read
 * from a device. */
enum { FILE_MIB_MAX = 64, FILE_BYTES_MAX = FILE_MIB_MAX << 20, FIRST_ROOM = FILE_BYTES_MAX >> 10 };

struct contents {
	char *bytes; /* followed by a zero */
	size_t length;
};

/* The buffer grows as it fills, since a pipe's size is unknown. Returns false if memory runs out. */
static bool read_to_limit(FILE *in, struct contents *out)
{
	for (size_t room = FIRST_ROOM;; room *= 2) {
		char *bytes = realloc(out->bytes, room + 1);
		if (!bytes)
			return false;
		out->bytes = bytes;
		out->length += fread(bytes + out->length, 1, room - out->length, in);
		bytes[out->length] = '\0';
		if (out->length < room || room == FILE_BYTES_MAX)
			return true;
	}
}

static int read_contents(const char *file, struct contents *out)
{
	FILE *in = fopen(file, "re");
	if (!in)
		return fail("cannot read it: %s", strerror(errno));
	int status = read_to_limit(in, out) && !ferror(in) ? 0 : fail("cannot read it: %s", strerror(errno));
	fclose(in);
	if (out->length == FILE_BYTES_MAX)
		return fail("not a result of shunt bench: it is larger than %d MiB", FILE_MIB_MAX);
	return status;
}

/* PowerShell's ">" and Excel's "Unicode text" write UTF-16, with a byte-order mark. */
static int convert_from_utf16(struct contents *contents)
{
	if (strncmp(contents->bytes, "\xff\xfe", 2) != 0 && strncmp(contents->bytes, "\xfe\xff", 2) != 0)
		return 0;
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	if (converter == (iconv_t)-1)
		return fail("cannot convert it from UTF-16, so save it as UTF-8: %s", strerror(errno));
	size_t unread = contents->length, room = 2 * unread;
	char *converted = calloc(room + 1, 1), *from = contents->bytes, *to = converted;
	bool done = converted && iconv(converter, &from, &unread, &to, &room) != (size_t)-1;
	iconv_close(converter);
	free(contents->bytes);
	*contents = (struct contents){ converted, (size_t)(to - converted) };
	return done ? 0 : fail("damaged: it starts as UTF-16, but is not that throughout");
}

static json_t *parse_json(const char *text, size_t length)
{
	json_error_t error;
	json_t *document = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error);
	if (document)
		return document;
	bool is_ours = strstr(text, "\"" RUN_FORMAT "\"") || strstr(text, "\"clock_cost_ns\"");
	problem_set("%s: line %d: %s", is_ours ? "damaged" : "damaged, or not a result of shunt bench", error.line,
	            json_error_code(&error) == json_error_premature_end_of_input ? "the JSON is cut short"
	                                                                         : error.text);
	return NULL;
}

static json_t *parse(const char *text, size_t length)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	size_t mark = strlen(byte_order_mark);
	for (; strncmp(text, byte_order_mark, mark) == 0; length -= mark)
		text += mark;
	char first = text[strspn(text, " \t\r\n")];
	if (memchr(text, '\0', length))
		problem_set("damaged, or not a result of shunt bench: it is not text");
	else if (!first)
		problem_set("the file is empty");
	else
		return first == '{' || first == '[' ? parse_json(text, length) : sheet_read(text, length);
	return NULL;
}

json_t *load_run(const char *file)
{
	struct contents contents = { 0 };
	json_t *run = NULL;
	if (read_contents(file, &contents) == 0 && convert_from_utf16(&contents) == 0)
		run = parse(contents.bytes, contents.length);
	free(contents.bytes);
	if (run && schema_accept(run) == 0)
		return run;
	json_decref(run);
	problem_prefix("%.300s", file);
	return NULL;
}
