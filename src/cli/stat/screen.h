/* Draws the live view of shunt stat --watch with ncurses. watch.c has the loop that calls it. */
#pragma once

#include "cli/stat/columns.h"

struct view_state {
	struct snapshot snapshot;
	struct order order;   /* which also says whether rates or totals are shown */
	long selected, top;   /* rows */
	bool shows_processes; /* their totals, in place of the connections; `selected` is then the first line shown */
};

int screen_open(void);
void screen_close(void);
/* How many rows fit; at least one. */
long screen_page(void);
/* Draws the view. First clamps `selected` to the rows, and scrolls `top` so that the selected row is visible. */
void screen_draw(struct view_state *view_state);
