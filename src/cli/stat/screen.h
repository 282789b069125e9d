/* Draws the live view. */
#pragma once

#include "cli/stat/columns.h"

struct scene {
	struct snapshot snapshot;
	struct order order; /* which also says whether rates or totals are shown */
	long selected, top; /* rows */
};

int screen_open(void);
void screen_close(void);
/* How many rows fit; at least one. */
long screen_page(void);
/* It first brings `selected` within the rows, and `top` to where that shows. */
void screen_draw(struct scene *scene);
