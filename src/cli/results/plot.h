/* Draws lines as SVG, on a logarithmic vertical axis. It knows nothing of what they measure. */
#pragma once

#include "cli/quantity.h"

#include <stdio.h>

enum { PLOT_SERIES_MAX = 8, PLOT_POINTS_MAX = 128, PLOT_TEXT_MAX = 256 };

struct plot_point {
	double x; /* on a linear axis; for a log scale the caller takes the logarithm */
	double y; /* above 0 */
};

struct plot_series {
	const char *name;
	unsigned style; /* below PLOT_SERIES_MAX: its colour and its marker */
	bool dashed;
	size_t count;
	struct plot_point points[PLOT_POINTS_MAX]; /* by ascending x */
};

struct plot_tick {
	double x;
	struct quantity_text label;
};

struct plot {
	char title[PLOT_TEXT_MAX], subtitle[PLOT_TEXT_MAX], footnote[PLOT_TEXT_MAX];
	const char *x_title, *y_title;
	struct quantity_text (*format_y)(double y);
	bool shows_values; /* beside each point, where there are few */
	size_t series_count, tick_count;
	struct plot_series series[PLOT_SERIES_MAX];
	struct plot_tick ticks[PLOT_POINTS_MAX]; /* by ascending x; those that would overlap are left out */
};

/* Writes the plot, which must have at least one point. All its text must be printable ASCII. */
void plot_write(FILE *out, const struct plot *plot);
