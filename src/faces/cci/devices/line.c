#include "faces/cci/devices/line.h"

#include <stdbool.h>
#include <string.h>

#include "base/bytes.h"

/* In UTF-8: the byte-order mark, and the spaces that come with text copied from a page. */
static const char *const wide_spaces[] = { "\xef\xbb\xbf", "\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x8b" };

struct line {
	char *text;
	size_t length, capacity;
};

/* Takes CRLF and a lone CR for a newline. */
static int next_character(FILE *file)
{
	int character = getc(file);
	if (character != '\r')
		return character;
	if ((character = getc(file)) != '\n' && character != EOF)
		ungetc(character, file);
	return '\n';
}

static bool at_gap(const struct line *line)
{
	return line->length == 0 || line->text[line->length - 1] == ' ';
}

static void add_space(struct line *line)
{
	if (!at_gap(line))
		line->text[line->length++] = ' ';
}

static void narrow_last_space(struct line *line)
{
	for (size_t i = 0; i < COUNT_OF(wide_spaces); i++) {
		size_t size = strlen(wide_spaces[i]);
		if (line->length >= size && memcmp(line->text + line->length - size, wide_spaces[i], size) == 0) {
			line->length -= size;
			add_space(line);
			return;
		}
	}
}

static void add(struct line *line, char character)
{
	if (strchr(" \t\f\v", character)) {
		add_space(line);
		return;
	}
	line->text[line->length++] = character;
	narrow_last_space(line);
}

enum line_result line_read(FILE *file, char *out, size_t capacity)
{
	struct line line = { out, 0, capacity };
	bool in_comment = false;
	int character = next_character(file);
	if (character == EOF)
		return LINE_NONE_LEFT;
	for (; character != '\n' && character != EOF; character = next_character(file)) {
		if (character == '\0')
			return LINE_NOT_TEXT;
		in_comment = in_comment || character == '#' || (character == ';' && at_gap(&line));
		if (in_comment)
			continue;
		add(&line, (char)character);
		if (line.length == line.capacity)
			return LINE_TOO_LONG;
	}
	out[line.length && at_gap(&line) ? line.length - 1 : line.length] = '\0';
	return LINE_READ;
}
