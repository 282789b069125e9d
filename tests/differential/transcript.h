/* What a run did and saw, a line for each call. Two runs agree if their lines do. */
#pragma once

#include "tracker.h"

enum { LINE_SIZE = 320, LINES_MAX = 4 * STEPS_MAX };

enum line_kind { LINE_PLAIN, LINE_BLOCKS, LINE_RELEASED };

struct line {
	enum line_kind kind;
	int actor, step;
	char text[LINE_SIZE];
};

struct transcript {
	int length;
	struct line lines[LINES_MAX];
};

__attribute__((format(printf, 2, 3))) void line_add(struct line *line, const char *format, ...);
void line_add_call(struct line *line, const struct tracker *tracker, const struct order *order);
void line_add_outcome(struct line *line, const struct order *order, const struct outcome *outcome);
