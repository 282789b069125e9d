/* The columns that the table and the live view share. */
#pragma once

#include "cli/quantity.h"
#include "cli/stat/snapshot.h"

enum column {
	COLUMN_PID,
	COLUMN_PROCESS,
	COLUMN_FACE,
	COLUMN_LOCAL,
	COLUMN_PEER,
	COLUMN_PATH,
	COLUMN_SENT, /* these four are in the order of enum measure */
	COLUMN_RECEIVED,
	COLUMN_MESSAGES,
	COLUMN_SLEEPS,
	COLUMN_REASON,
	COLUMN_COUNT,
};

struct column_style {
	const char *name, *title, *rate_title;
	bool is_number;
};
extern const struct column_style column_styles[COLUMN_COUNT];

/* Measures go from the largest down, and the rest from the least up, unless reversed. */
struct order {
	enum column column;
	bool is_reversed, by_rates;
};

const char *column_title(enum column column, bool as_rate);
/* The text is in the row or in `room`, and is "-" for what is not known. */
const char *column_text(enum column column, const struct row *row, bool as_rate, struct quantity_text *room);
/* Of the widest text, or the title. */
int column_width(enum column column, const struct snapshot *snapshot, bool as_rate);
void columns_sort(struct snapshot *snapshot, struct order order);
