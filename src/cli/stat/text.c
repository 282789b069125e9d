#include "cli/stat/text.h"

#include <stdlib.h>
#include <string.h>
#include <wchar.h>

struct character {
	int size, width; /* the width is 0 or less if it cannot be shown */
};

static struct character first_character(const char *text)
{
	if (*text >= ' ' && *text <= '~')
		return (struct character){ 1, 1 };
	wchar_t wide;
	const size_t left = strnlen(text, MB_CUR_MAX), size = mbrtowc(&wide, text, left, &(mbstate_t){ 0 });
	return size > left ? (struct character){ 1, 0 } : (struct character){ (int)size, wcwidth(wide) };
}

void text_clean(char *text)
{
	char *out = text;
	while (*text) {
		const struct character character = first_character(text);
		if (character.width > 0)
			out = (char *)memmove(out, text, (size_t)character.size) + character.size;
		else
			*out++ = '?';
		text += character.size;
	}
	*out = '\0';
}

int text_width(const char *text)
{
	int width = 0;
	while (*text) {
		const struct character character = first_character(text);
		width += character.width;
		text += character.size;
	}
	return width;
}

int text_fit(const char *text, int width)
{
	int size = 0;
	while (text[size]) {
		const struct character character = first_character(text + size);
		width -= character.width;
		if (width < 0)
			break;
		size += character.size;
	}
	return size;
}
