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
	COLUMN_WAY,
	COLUMN_REASON,
	COLUMN_COUNT,
};

struct column_style {
	const char *name, *title, *rate_title;
	bool is_number;
};
extern const struct column_style column_styles[COLUMN_COUNT];

/* A sort order. The four measures sort descending and the other columns ascending, unless reversed. */
struct order {
	enum column column;
	bool is_reversed, by_rates;
};

/* To three figures: "950 B", "12.5 KiB". */
struct quantity_text format_rough_bytes(double bytes);
const char *column_title(enum column column, bool as_rate);
/* Returns a cell's text, which is stored in `row` or in `room`. An unknown value gives "-". */
const char *column_text(enum column column, const struct row *row, bool as_rate, struct quantity_text *room);
/* The width of the column's widest cell or of its title, whichever is greater. 0 for COLUMN_WAY if no row has a
 * way, as with plain sockets. */
int column_width(enum column column, const struct snapshot *snapshot, bool as_rate);
void columns_sort(struct snapshot *snapshot, struct order order);
